"""A market that runs in about a second, and a way to call the command."""

import contextlib
import io
from typing import NamedTuple

import numpy as np

from wareyard.cli.main import main

SCENARIO = """
kind = "market"
[data]
path = "shops.csv"
target = "sales"
party = "shop"
[developers]
learners = ["linear"]
"""


def write_market(folder, shops=("north", "south", "east", "west")):
    rng = np.random.default_rng(0)
    lines = ["shop,price,visits,sales"]
    for number, shop in enumerate(shops):
        price, visits = rng.normal(3 * number, 1, 160), rng.normal(0, 1, 160)
        sales = (-1) ** number * price + visits + rng.normal(0, 0.1, 160)
        lines += [f"{shop},{p:.3f},{v:.3f},{s:.3f}" for p, v, s in zip(price, visits, sales, strict=True)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "shops.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / "shops.toml").write_text(SCENARIO)
    return folder / "shops.toml"


class Said(NamedTuple):
    status: int
    out: str
    err: str


def wareyard(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Said(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

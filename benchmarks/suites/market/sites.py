"""Generated tables in which each site has a rule of its own, so that another site's model is of no use."""

from typing import Any, NamedTuple

import numpy as np
import pandas

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.market.estimates import told
from benchmarks.suites.market.repeat import Repeat
from benchmarks.suites.market.strangers import SEEDS


class Sites(NamedTuple):
    """`apart` is the spread of the sites' centres, where each site's own rows have a spread of 1."""

    sites: int
    columns: int
    apart: float
    noise: float
    curved: bool = False
    classes: bool = False


KINDS = {
    "apart": Sites(12, 6, 3.0, 0.5),
    "overlapping": Sites(20, 6, 0.7, 0.5),
    "curved": Sites(16, 4, 1.5, 0.3, curved=True),
    "classes": Sites(16, 5, 1.0, 0.5, classes=True),
    "exact": Sites(30, 10, 1.0, 0.05),
}
ROWS = 500
LARGE = "market-10k"  # It has 1,000 users, so one seed is enough.


def table(kind: Sites, seed: int) -> pandas.DataFrame:
    rng, frames = np.random.default_rng(seed), []
    for site in range(kind.sites):
        local = rng.normal(size=(ROWS, kind.columns))
        y = local @ rng.normal(0, 2, kind.columns) + rng.normal(0, kind.noise, ROWS)
        if kind.curved:
            y += 3 * np.sin(local @ rng.normal(size=kind.columns))
        frame = pandas.DataFrame(local + rng.normal(0, kind.apart, kind.columns)).add_prefix("x")
        target = np.where(y > 0, "yes", "no") if kind.classes else y + rng.normal(0, 10)
        frames.append(frame.assign(site=f"site-{site}", y=target))
    return pandas.concat(frames, ignore_index=True)


def measure(setup: Setup, kind: str) -> list[dict[str, Any]]:
    return [_generated(setup, kind, seed) for seed in SEEDS]


def _generated(setup: Setup, kind: str, seed: int) -> dict[str, Any]:
    table(KINDS[kind], seed).to_csv(path := setup.scratch / "sites.csv", index=False)
    data = {"path": str(path), "target": "y", "party": "site", "drop": "site", "test_share": 0.4}
    return _combined(Repeat(setup, {"kind": "market", "data": data}, seed))


def measure_large(setup: Setup) -> list[dict[str, Any]]:
    return [_combined(Repeat(setup, LARGE, 0))]


def _combined(repeat: Repeat) -> dict[str, Any]:
    summary, details = repeat.direct({})
    losses = {key: summary["loss"][key] for key in ("default", "default-single")}
    return {"loss": losses, "told": told(details["queries"]["default"])}


CASES = [
    *(Case(f"sites/{kind}", measure, (kind,), 15) for kind in KINDS),
    Case(f"sites/{LARGE}", measure_large, seconds=100),
]

"""What scripts/make_release_fixtures.py asked of release 0.2.0, and tests/release asks again.

Only the public interface is used here, so that the same code runs against every version.
"""

import contextlib
import csv
import io
import json
import runpy
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import wareyard

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.2.0"
QUIET = {"backend": "local", "progress": False}

MEASURES = ["height", "width"]
PLANTS = {"path": "plants.csv", "party": "garden", "features": [*MEASURES, "soil"], "min_rows": 20}
SPECIES = PLANTS | {"target": "species"}
THREE_GARDENS = SPECIES | {"keep": {"garden": ["g0", "g1", "g2"]}}
LINEAR = {"learners": ["linear"]}
GAMMA = 0.5
SMALL = {"developers": LINEAR, "specification": {"size": 3, "gamma": GAMMA}}
RUNS = {
    "market": SMALL
    | {
        "data": SPECIES | {"users": {"count": 4}},
        "developers": {"learners": ["linear", {"kind": "lightgbm", "trees": 2, "leaves": 3, "rate": 0.5}]},
        "market": {"branching": 2, "models": 2},
        "evolution": {"arrivals": 0.125, "replacements": 0.125, "withdrawals": 0.125},
        "network": {"loss": 0.1, "duplicates": 0.1, "retries": 1},
    },
    "teams": SMALL
    | {
        "data": THREE_GARDENS | {"users": {"mix": 3, "count": 1}},
        "market": {"method": "hmr"},
        "hmr": {"budget": 2},
    },
    "hmr": {
        "kind": "hmr",
        "data": THREE_GARDENS,
        "hmr": LINEAR | {"budget": 4},
        "specification": {"size": 3},
    },
}
SWEPT = SMALL | {
    "data": PLANTS | {"target": "seeds", "users": {"count": 3}},
    "market": {"precision": "8-bit", "model_precision": "float16", "compress": True, "sparse_weights": True},
    "plugins": {"user": "plugin.py:Faulty", "parties": ["user:*"]},
    "budget": {"query": {"bytes": 1300}},
}
VARIED = {"market.method": ["default", "elsi-hash"]}
SEARCHES = ("default", "elsi-hash", "elsi-traverse", "rkme-task", "a-distance")


class Said(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    """Runs `python -m wareyard` in this process."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["wareyard", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        runpy.run_module("wareyard", run_name="__main__")
    return Said(ended.value.code or 0, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def printed(*arguments):
    """The output of a command that must succeed."""
    said = command(*arguments)
    assert said.status == 0, said.err
    return said.out


def read_json(path):
    return json.loads(path.read_bytes())


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run(name, data, out):
    return wareyard.run(RUNS[name], data=data, out=out, compare=name != "teams", **QUIET)


def sweep(data, out):
    with contextlib.chdir(data):  # The plug-in's file is there.
        return wareyard.sweep(SWEPT, out=out, vary=VARIED, audit=True, **QUIET)


def run_from_saved(market, data, out):
    settings = {"market.load": str(market), "evolution": {}, "network": {}}
    return wareyard.run(RUNS["market"], data=data, out=out, settings=settings, **QUIET)


def trace_views(folder):
    """What `wareyard trace` says of a run: its tables, a row to a text, and its export."""
    views = {"list": ["--limit", 10_000], "refusals": ["--refusals"]}
    views |= {f"by {group}": ["--by", group] for group in ("kind", "lane", "party")}
    tables = {
        view: [" ".join(row.split()) for row in printed("trace", folder, *flags).splitlines()]
        for view, flags in views.items()
    }
    lines = printed("trace", folder, "--jsonl", "--payloads").splitlines()
    return {"tables": tables, "messages": [json.loads(line) for line in lines]}


def garden(data, name):
    plants = pd.read_csv(data / "plants.csv")
    return plants[plants["garden"] == name]


def learnware(X, y):
    """A model and its specification."""
    return LogisticRegression().fit(X, y), wareyard.Specification.fit(X, size=3, gamma=GAMMA)


def searches(market, rows):
    """What each method finds for the rows."""
    matches = {method: market.search(rows, method) for method in SEARCHES}
    return {
        method: {
            "names": list(match.names),
            "fits": match.fits,
            "zeta": match.zeta,
            "predictions": match.predictions.tolist(),
            "predict": match.predict(rows).tolist(),
        }
        for method, match in matches.items()
    }


def market_views(folder):
    """What each saved market in a copy of the fixtures holds, and finds for three gardens."""
    cell = read_csv(folder / "sweep/results.csv")[0]["folder"]
    views = {}
    for name, path in {"python": "python.sqlite", "run": "market", "cell": f"sweep/{cell}"}.items():
        with wareyard.Market.open(folder / path) as market:
            views[name] = {"names": list(market.names), "learnwares": len(market)}
            for each in ("g0", "g3", "g6"):
                rows = garden(folder, each)[::3]
                rows = rows[MEASURES] if name == "python" else market.encode(rows)
                views[name][each] = {"first row": rows.iloc[0].to_dict(), **searches(market, rows)}
    return views


def differences(then, now, tolerance=1e-9, place=""):
    """What `then` has, and `now` lacks or has otherwise. A further key is no difference."""
    if isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            return [f"{place}: had {len(then)} items, has {len(now)}"]
        then, now = dict(enumerate(then)), dict(enumerate(now))
    if isinstance(then, dict) and isinstance(now, dict):
        found = [f"{place}/{key}: missing" for key in then if key not in now]
        for key in (key for key in then if key in now):
            found += differences(then[key], now[key], tolerance, f"{place}/{key}")
        return found
    wanted = pytest.approx(then, rel=tolerance, abs=tolerance / 10) if isinstance(then, float) else then
    return [] if now == wanted else [f"{place}: was {then!r:.200}, is {now!r:.200}"]

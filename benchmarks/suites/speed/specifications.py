"""How quickly and how closely a specification is fitted, beside the learnware package's."""

import json
import sys
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

import numpy as np

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import listed, table
from benchmarks.suites.speed.peers import SIDES, measure
from benchmarks.suites.speed.ranges import ranged_ratio
from wareyard.base import Floats
from wareyard.errors import RunError

REPEATS, MIXTURES_GAMMA = 3, 0.1
DRAWS = {200: 10, 2000: 10, 20_000: 3}  # by the rows of a mixture
# Each case, by what the page calls it.
CASES = {f"{rows:,} generated": f"specifications/{rows}" for rows in DRAWS} | {
    f"`{name}`": f"specifications/{name}" for name in ("bank", "flights")
}


def mixtures(setup: Setup, rows: int, draws: int) -> dict[str, Any]:
    """Each is eight unit Gaussians in 20 columns, with means of standard deviation 2, standardised."""
    tables = []
    for rng in map(np.random.default_rng, range(draws)):
        means = rng.normal(scale=2, size=(8, 20))
        X = means[rng.integers(8, size=rows)] + rng.normal(size=(rows, 20))
        tables.append((X - X.mean(axis=0)) / X.std(axis=0))
    return compare(setup, tables, MIXTURES_GAMMA)


def parties(setup: Setup, scenario: str, data: str | None) -> dict[str, Any]:
    """Every fourth party's training rows."""
    from wareyard.scenarios.config.loading import make_plan

    dataset = make_plan(scenario, data=setup.data / data if data else None).load_data()
    return compare(
        setup, [part.train.X.astype(np.float64) for part in dataset.parts[::4]], dataset.schema.gamma
    )


def compare(setup: Setup, tables: Sequence[Floats], gamma: float) -> dict[str, Any]:
    """`ms` has each repeat's median over the tables. For `equal`, theirs has as many points as ours."""
    pythons = {"wareyard": sys.executable, "learnware": setup.python("learnware")}
    np.savez(saved := setup.scratch / "tables.npz", *tables)

    def fit(side: str, options: Sequence[Mapping[str, int]]) -> list[dict[str, Any]]:
        return measure(pythons[side], SIDES / "fit.py", side, saved, gamma, json.dumps(options))

    turns = [{side: fit(side, [{}] * len(tables)) for side in pythons} for _ in range(REPEATS)]
    sizes = [{"size": len(each["points"])} for each in turns[0]["wareyard"]]
    fitted = turns[0] | {"equal": fit("learnware", sizes)}
    norms = [_mean_kernel(X, X, gamma).mean() for X in tables]
    return {
        "ms": {
            side: [1000 * median(each["seconds"] for each in turn[side]) for turn in turns]
            for side in pythons
        },
        "points": {way: fmean(len(each["points"]) for each in fits) for way, fits in fitted.items()},
        "mmd": {
            way: fmean(mmd_squared(*each, gamma) for each in zip(tables, norms, fits, strict=True))
            for way, fits in fitted.items()
        },
    }


def mmd_squared(X: Floats, norm: float, fitted: Mapping[str, Any], gamma: float) -> float:
    """It is written out here, so that neither side's code judges the other. `norm` is the rows' own term."""
    points, weights = np.array(fitted["points"]), np.array(fitted["weights"])
    if weights.min() < -1e-6 or abs(weights.sum() - 1) > 1e-6:
        raise RunError("A specification's weights are off the simplex.")
    return (
        norm
        - 2 * weights @ _mean_kernel(points, X, gamma)
        + weights @ _kernel(points, points, gamma) @ weights
    )


def _kernel(left: Floats, right: Floats, gamma: float) -> Floats:
    from scipy.spatial.distance import cdist

    return np.exp(-gamma * cdist(left, right, "sqeuclidean"))


def _mean_kernel(left: Floats, right: Floats, gamma: float) -> Floats:
    """For each row of `left`."""
    blocks = np.array_split(left, 1 + len(left) // 500)
    return np.concatenate([_kernel(block, right, gamma).mean(axis=1) for block in blocks])


def fits(values: Mapping[str, Any]) -> str:
    rows = []
    for label, name in CASES.items():
        ms, mmd = values[name]["ms"], values[name]["mmd"]
        errors = [_two_digits(mmd[way]) for way in ("wareyard", "learnware", "equal")]
        rows.append([label, ranged_ratio(ms["learnware"], ms["wareyard"]), *errors])
    return table(["Rows", "Speed-up", "Our MMD²", "Theirs", "Theirs, equal points"], rows)


def losses(values: Mapping[str, Any]) -> str:
    def worse_than(way: str) -> str:
        errors = {label: values[name]["mmd"] for label, name in CASES.items()}
        labels = (label for label, mmd in errors.items() if mmd["wareyard"] > mmd[way])
        return listed([label.replace("generated", "rows") for label in labels])

    return f"on {worse_than('learnware')}, and with equal points on {worse_than('equal')}"


def _two_digits(value: float) -> str:
    return np.format_float_positional(value, 2, unique=False, fractional=False)


SUITE = Suite(
    [
        *(
            Case(
                f"specifications/{rows}", mixtures, (rows, draws), 20 + rows / 600, ("learnware",), timed=True
            )
            for rows, draws in DRAWS.items()
        ),
        Case("specifications/bank", parties, ("bank", "bank"), 25, ("learnware", "data"), timed=True),
        Case("specifications/flights", parties, ("flights", None), 25, ("learnware",), timed=True),
    ],
    {"specifications-beside": fits, "specifications-worse": losses},
)

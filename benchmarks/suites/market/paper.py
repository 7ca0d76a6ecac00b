"""The ELSI paper's experiment. Each repeat trains its models once, for all four market sizes."""

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.market.contests import PUBLISHED
from benchmarks.suites.market.repeat import Repeat, in_per_cent, needs

SEEDS = range(10)
SECONDS = {"bank": 45, "mushroom": 45, "m5": 30, "beijing": 30, "flights": 30, "postures": 5}
JUDGED = ("bank", "mushroom", "m5", "beijing", "flights")  # Postures has nine parts: too few to judge by.
RATIOS = (0.4, 0.6, 0.8, 1.0)
LEARNERS = [
    {"kind": "linear"},
    {"kind": "linear", "penalty": 30.0},
    {"kind": "linear", "penalty": 0.1},
    {"kind": "lightgbm"},
    {"kind": "lightgbm", "trees": 20, "leaves": 7, "rate": 0.25},
    {"kind": "lightgbm", "trees": 30, "leaves": 31, "rate": 0.2},
    {"kind": "network"},
    {"kind": "network", "hidden": [16], "epochs": 15},
    {"kind": "network", "hidden": [32, 16], "epochs": 15},
    {"kind": "network", "hidden": [64], "epochs": 10},
]
AS_PUBLISHED = {
    "developers.learners": LEARNERS,
    "specification.size": 100,
    "specification.gamma": 0.1,
    "specification.min_rows_per_point": 1,
}


def measure(setup: Setup, name: str, seed: int) -> dict[str, list[float]]:
    """Each method's loss, the oracle's, and the number of learnwares, in the order of `RATIOS`."""
    repeat, markets = Repeat(setup, name, seed, AS_PUBLISHED), []
    for ratio in RATIOS:
        summary = repeat.direct({"market.ratio": ratio}, ("default", *PUBLISHED)).summary
        markets.append(in_per_cent(summary) | {"learnwares": summary["learnwares"]})
    return {key: [each[key] for each in markets] for key in markets[0]}


CASES = [
    Case(f"paper/{name}/{seed}", measure, (name, seed), seconds, needs(name))
    for seed in SEEDS
    for name, seconds in SECONDS.items()
]

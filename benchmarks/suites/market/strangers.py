"""The default for users whom no developer has seen, beside every rival."""

from typing import Any

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.market.contests import PUBLISHED
from benchmarks.suites.market.estimates import told
from benchmarks.suites.market.repeat import Repeat, needs

SEEDS = range(5)
SECONDS = {"hapt": 20, "cars": 20, "gas": 10, "mushroom": 30, "flights": 20, "bank": 20, "beijing": 20}
STRANGERS = tuple(SECONDS)
# The labels change neither the default's own answer nor its estimate, so one play serves three tables.
RIVALS = {"market.published_models": 4, "users.known_labels": 50}
LIARS, NO_GENERALIST = {"developers.false_specifications": 0.1}, {"market.generalist": False}
VARIANTS = {"no generalist": NO_GENERALIST, "liars": LIARS, "liars, no generalist": LIARS | NO_GENERALIST}


def measure(setup: Setup, name: str, seed: int) -> dict[str, Any]:
    repeat = Repeat(setup, f"{name}-strangers", seed)
    summary, details = repeat.direct(RIVALS, ("default", *PUBLISHED, "fedavg"))
    queries, ours = details["queries"], details["queries"]["default"]
    losses = {key: summary["loss"][key] for key in ("default", *PUBLISHED, "fedavg", "pooled")}
    losses |= {key: repeat.direct(each).summary["loss"]["default"] for key, each in VARIANTS.items()}
    return {
        "rates": summary["metric"] != "RMSE",
        "loss": losses,
        "labels": {way: summary["few_labels"][way] for way in ("blind", "alone", "market")},
        "told": told(ours),
        "users": [query["user"].removeprefix("user:") for query in ours],
        "differences": {
            method: [
                float(f"{own['loss'] - rival['loss']:.4g}")
                for own, rival in zip(ours, queries[method], strict=True)
            ]
            for method in PUBLISHED
        },
    }


CASES = [
    Case(f"strangers/{name}/{seed}", measure, (name, seed), seconds, needs(name))
    for seed in SEEDS
    for name, seconds in SECONDS.items()
]

"""The same users' loss as the market of the paper's experiment grows, and as their queries refine it."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.market import paper
from benchmarks.suites.market.repeat import Repeat, needs
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.charts import Point, Series, plot

Values = Mapping[str, Any]
DATA = "beijing"
GROWING = ("default", "default-single", "elsi-traverse", "elsi-hash", "rkme-task", "oracle")
RETURNING, VISITS, SEEDS = ("default", "elsi-hash"), 4, range(3)


def measure(setup: Setup, seed: int) -> dict[str, list[float]]:
    """Each method's loss at each visit to the whole market."""
    repeat = Repeat(setup, DATA, seed, paper.AS_PUBLISHED)
    return repeat.direct({"users.visits": VISITS}, RETURNING).details["loss_by_visit"]


def _means(repeats: Sequence[Values], key: str) -> list[float]:
    return [fmean(each) for each in zip(*(repeat[key] for repeat in repeats), strict=True)]


def _drawn(across: str, places: Sequence[float], repeats: Sequence[Values], methods: Sequence[str]) -> str:
    series = [Series(method, list(map(Point, places, _means(repeats, method)))) for method in methods]
    return plot(
        "growth", f"Mean RMSE on Beijing, by {across}", series, Axis(across, "count"), Axis("RMSE")
    ).svg


def by_size(values: Values) -> str:
    repeats = [values[f"paper/{DATA}/{seed}"] for seed in paper.SEEDS]
    return _drawn("learnwares", _means(repeats, "learnwares"), repeats, GROWING)


def by_visit(values: Values) -> str:
    return _drawn("visit", range(1, VISITS + 1), [values[f"visits/{seed}"] for seed in SEEDS], RETURNING)


SUITE = Suite(
    [Case(f"visits/{seed}", measure, (seed,), 25, needs(DATA)) for seed in SEEDS],
    {},
    {"results/growth.svg": by_size, "results/visits.svg": by_visit},
)

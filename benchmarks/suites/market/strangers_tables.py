"""The tables of `strangers.py`. A loss is the mean over seeds, and a ratio is of two such means."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean, geometric_mean
from typing import Any

from paper_results import PUBLISHED

from wareyard.methods.paired import paired_test
from wareyard.scenarios.market.queries import estimates

STRANGERS = tuple(
    f"{name}-strangers" for name in ("hapt", "cars", "gas", "mushroom", "flights", "bank", "beijing")
)
TWINS = ("flights", "bank", "mushroom", "beijing", "mushroom-species", "digits-market")
LARGE = "market-10k"

Repeats = Sequence[Mapping[str, Any]]


def tables(results: Mapping[str, Repeats]) -> str:
    strangers = {name: each for name, each in results.items() if name in STRANGERS}
    others = {name: each for name, each in results.items() if name not in STRANGERS}
    ratios = [_loss(each, "default") / _release(each) for each in strangers.values()]
    parts = [
        _table(
            strangers, _against_release, "Release", "Default", "Ratio", "Without the generalist", "Pooled"
        ),
        f"Geometric mean of the ratios: {geometric_mean(ratios):.3f}" if ratios else "",
        _table(
            strangers,
            _against_published,
            "Best published, four models",
            "Its loss",
            "Default",
            "Difference, 95%",
        ),
        _table(strangers, _with_labels, "Market alone", "Labels alone", "Both", "Over the better"),
        _table(others, _combined, "Release", "Default", "Ratio", "First model", "Default over it"),
        _table(results, _foretold, "Estimate over loss, median", "Intervals that hold it", "Not trusted"),
        _table(
            strangers,
            _with_liars,
            "Honest",
            "A tenth lie",
            "Honest, no generalist",
            "A tenth lie, no generalist",
        ),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(results: Mapping[str, Repeats], row: Callable[[Repeats], Iterable[str]], *heads: str) -> str:
    lines = [
        ["", *heads],
        ["---"] * (1 + len(heads)),
        *([f"`{name}`", *row(each)] for name, each in results.items()),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if results else ""


def _loss(repeats: Repeats, step: str, method: str = "default") -> float:
    return fmean(each[step]["loss"][method] for each in repeats)


def _release(repeats: Repeats) -> float:
    return fmean(each["release"] for each in repeats)


def _shown(repeats: Repeats, *losses: float) -> list[str]:
    rates = repeats[0]["default"]["metric"] != "RMSE"
    return [f"{each:.2%}" if rates else f"{each:,.4g}" for each in losses]


def _ratio(loss: float, other: float) -> str:
    return f"{loss / other:.3f}" if other else "–"


def _against_release(repeats: Repeats) -> list[str]:
    old, new = _release(repeats), _loss(repeats, "default")
    others = _loss(repeats, "no generalist"), _loss(repeats, "rivals", "pooled")
    return [*_shown(repeats, old, new), _ratio(new, old), *_shown(repeats, *others)]


def _against_published(repeats: Repeats) -> list[str]:
    """The test pairs users. One who recurs under several seeds counts once."""
    best = min(PUBLISHED, key=lambda method: _loss(repeats, "rivals", method))
    lanes = [each["rivals"]["queries"] for each in repeats]
    pairs = [pair for each in lanes for pair in zip(each["default"], each[best], strict=True)]
    test = paired_test(
        [own["loss"] - rival["loss"] for own, rival in pairs], [{own["user"]: 1.0} for own, _ in pairs]
    )
    between = (
        "–" if test.low is None or test.high is None else " to ".join(_shown(repeats, test.low, test.high))
    )
    return [best, *_shown(repeats, _loss(repeats, "rivals", best), _loss(repeats, "rivals")), between]


def _with_labels(repeats: Repeats) -> list[str]:
    blind, alone, both = (
        fmean(each["rivals"]["few_labels"][way] for each in repeats) for way in ("blind", "alone", "market")
    )
    return [*_shown(repeats, blind, alone, both), _ratio(both, min(blind, alone))]


def _combined(repeats: Repeats) -> list[str]:
    old, new, first = (
        _release(repeats),
        _loss(repeats, "default"),
        _loss(repeats, "default", "default-single"),
    )
    return [*_shown(repeats, old, new), _ratio(new, old), *_shown(repeats, first), _ratio(new, first)]


def _foretold(repeats: Repeats) -> list[str]:
    queries = [row | {"failure": None} for each in repeats for row in each["default"]["queries"]["default"]]
    found = estimates({"default": queries})["default"]
    ratio = "∞" if found["ratio"] is None else f"{found['ratio']:.2f}"
    return [
        ratio,
        f"{found['coverage']:.0%}",
        f"{sum(not row['trusted'] for row in queries)} of {len(queries):,}",
    ]


def _with_liars(repeats: Repeats) -> list[str]:
    steps = "default", "liars", "no generalist", "liars, no generalist"
    return _shown(repeats, *(_loss(repeats, step) for step in steps))

"""The tables of `even.py`, and their paired tests."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from paper_results import LEVEL, PUBLISHED, paired_p
from scipy import stats

from wareyard.audit.findings.statistics import holm

MOST = 4  # models for one user
WHOLE, UNLABELLED = "whole", "whole, no labels"
MARKETS = {WHOLE: {}, "40% of models": {"market.ratio": 0.4}, "40% of developers": {"developers.ratio": 0.4}}

# By data set and seed: the "losses" by market and method, and the "transfers" by setting and method.
Results = dict[str, dict[int, dict[str, dict]]]


class Question(NamedTuple):
    """Our `method` against the best published one with any of these `counts` of models."""

    title: str
    method: str
    counts: Sequence[int]
    labels: bool = True


ANY = range(1, MOST + 1)
QUESTIONS = (
    Question(f"{MOST} models against {MOST}", "default", [MOST]),
    Question(f"{MOST} models against the best number from 1 to {MOST}", "default", ANY),
    Question("One model against one", "default-single", [1]),
    Question(f"Without labels: {MOST} models against the best number", "default", ANY, labels=False),
    Question("Without labels: one model against one", "default-single", [1], labels=False),
)


class Contest(NamedTuple):
    """The losses are by seed."""

    data: str
    market: str
    rival: str
    ours: np.ndarray
    theirs: np.ndarray


def tables(results: Results) -> str:
    seeds = list(next(iter(results.values())))
    note = (
        f"Error in per cent, or RMSE: means over seeds {', '.join(map(str, seeds))}. Each rival is the "
        "published method with the least mean loss on those seeds, which favours it. Tests are two-sided "
        f"paired t-tests over the seeds, and Holm's correction covers each table's rows, at {LEVEL:.0%}. "
        "The intervals are not corrected."
    )
    verdicts = (_verdicts(each.title, list(contests(results, each))) for each in QUESTIONS)
    return "\n\n".join([note, _losses(results), *verdicts, _transfers(results, seeds[0])]) + "\n"


def contests(results: Results, question: Question) -> Iterator[Contest]:
    """The published methods read no labels, so the whole market's losses serve as theirs without any."""
    names = [f"{method} {count}" for method in PUBLISHED for count in question.counts]
    for data in results:
        for market in MARKETS if question.labels else [WHOLE]:
            rivals = {name: _by_seed(results, data, market, name) for name in names}
            rival = min(rivals, key=lambda name: rivals[name].mean())
            ours = _by_seed(results, data, market if question.labels else UNLABELLED, question.method)
            yield Contest(data, market, rival, ours, rivals[rival])


def _by_seed(results: Results, data: str, market: str, method: str) -> np.ndarray:
    return np.array([each["losses"][market][method] for each in results[data].values()])


def _losses(results: Results) -> str:
    pairs = {method: (f"{method} 1", f"{method} {MOST}") for method in PUBLISHED}
    pairs["default"] = "default-single", "default"

    def cell(data: str, market: str, pair: tuple[str, str]) -> str:
        return " / ".join(f"{_by_seed(results, data, market, name).mean():.2f}" for name in pair)

    rows = (
        [data, market, *(cell(data, market, pair) for pair in pairs.values())]
        for data in results
        for market in MARKETS
    )
    return _table(f"Loss with one model / with {MOST}", ["Data", "Market", *pairs], rows)


def _verdicts(title: str, played: Sequence[Contest]) -> str:
    raw, rows = [paired_p(each.ours, each.theirs) for each in played], []
    for (data, market, rival, ours, theirs), p, adjusted in zip(played, raw, holm(raw), strict=True):
        verdict = "better" if ours.mean() < theirs.mean() else "worse"
        figures = f"{theirs.mean():.2f}", f"{ours.mean():.2f}", _interval(ours - theirs)
        test = f"{p:.2g}", f"{adjusted:.2g}", verdict if adjusted < LEVEL else "no difference shown"
        rows.append([data, market, rival.replace(" ", " × "), *figures, *test])
    columns = "Data", "Market", "Rival", "Its loss", "Ours", "Difference, 95%", "p", "Holm's p", "Verdict"
    return _table(title, columns, rows)


def _interval(differences: np.ndarray) -> str:
    mean = f"{differences.mean():+z.2f}"
    if len(differences) < 2:
        return mean
    return f"{mean} ± {stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences):.2f}"


def _transfers(results: Results, seed: int) -> str:
    rows = []
    for data, by_seed in results.items():
        transfers = by_seed[seed]["transfers"]
        for setting, methods in transfers.items():
            ours = transfers[f"{setting.partition(',')[0]}, ours"]["default"]
            for method, each in methods.items():
                total = each["query"] + each["delivery"]
                sizes = (f"{size:,.0f}" for size in (each["query"], each["delivery"], total))
                ratio = total / (ours["query"] + ours["delivery"])
                rest = f"{ratio:.2f}", f"{each['setup']:,.0f}", f"{each['loss']:.2f}", str(each["failed"])
                rows.append([data, method, setting.removesuffix(", ours"), *sizes, *rest])
    columns = (
        "Data",
        "Method",
        "Delivers",
        "Query",
        "Delivery",
        "Both",
        "Over ours",
        "Set-up",
        "Loss",
        "Failed",
    )
    note = (
        f"Mean bytes for one user with a cold cache, on seed {seed}. But for the rows marked float32, every "
        "method has 8-bit anchors and uploads, sparse float16 weights, and compression; the default encodes "
        "its own anchors. All models are float32. The set-up is every submission and receipt, divided among "
        "the users, and carries labels only for the default. elsi-upload is elsi-traverse with market.upload."
    )
    return f"{_table('All the bytes', columns, rows)}\n\n{note}"


def _table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))
    return "\n".join([f"### {title}", "", *lines])

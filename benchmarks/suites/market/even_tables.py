"""The blocks on even terms."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.figures.markdown import between, table
from benchmarks.suites.market.contests import PUBLISHED, Contest, against_best, decided
from benchmarks.suites.market.even import MARKETS, MOST, SEEDS, TWINS, UNLABELLED, UPLOADING, WHOLE
from benchmarks.suites.market.strangers_tables import behind
from benchmarks.suites.market.words import number, title, titles

Values = Mapping[str, Any]


class Question(NamedTuple):
    """Our `method` against the best published one with any of these `counts` of models."""

    title: str
    method: str
    counts: Sequence[int]
    labels: bool = True


ANY = range(1, MOST + 1)
FOUR = Question("Four against four", "default", [MOST])
BEST = Question("Four against their best number", "default", ANY)
ONE = Question("One against one", "default-single", [1])
BEST_UNLABELLED = Question("Unlabelled, four against their best", "default", ANY, labels=False)
ONE_UNLABELLED = Question("Unlabelled, one against one", "default-single", [1], labels=False)
SENDERS = {
    "default": "Default",
    "elsi-traverse": "ELSI-traverse",
    UPLOADING: "ELSI, uploading",
    "rkme-task": "RKME-task",
}


def contests(values: Values, question: Question) -> list[Contest]:
    """The published methods read no labels, so the whole market's losses serve as theirs without any."""

    def contest(data: str, market: str) -> Contest:
        seeds = [values[f"even/{data}/{seed}"] for seed in SEEDS]
        rivals = {
            f"{method} × {count}": [each[market][method][count - 1] for each in seeds]
            for method in PUBLISHED
            for count in question.counts
        }
        ours = [each[market if question.labels else UNLABELLED][question.method] for each in seeds]
        return against_best(data, market, ours, rivals)

    return [contest(data, market) for data in TWINS for market in (MARKETS if question.labels else [WHOLE])]


def losses(values: Values) -> str:
    cells = {
        (each.data, each.market): f"{number(fmean(each.ours))} ({number(fmean(each.theirs))})"
        for each in contests(values, FOUR)
    }
    rows = ([market.capitalize(), *(cells[data, market] for data in TWINS)] for market in MARKETS)
    return table(["Market", *map(title, TWINS)], rows)


def verdicts(values: Values) -> str:
    def row(question: Question) -> list[str]:
        won, lost = decided(family := contests(values, question))
        where = f" ({titles(each.data for each in lost)})" * bool(lost)
        return [question.title, f"{len(won)} of {len(family)}", f"{len(lost)}{where}"]

    questions = FOUR, BEST, ONE, BEST_UNLABELLED, ONE_UNLABELLED
    return table(["Models", "Better", "Worse"], map(row, questions))


def _total(values: Values, data: str, count: int, method: str) -> float:
    found = values[f"even/{data}/{SEEDS[0]}"]["bytes"][str(count)][method]
    return found["query"] + found["delivery"]


def all_bytes(values: Values) -> str:
    def cell(data: str, method: str) -> str:
        one, most = (_total(values, data, count, method) / 1000 for count in (1, MOST))
        return f"{one:.1f} ({most:.1f})"

    rows = ([name, *(cell(data, method) for data in TWINS)] for method, name in SENDERS.items())
    return table(["Method", *map(title, TWINS)], rows)


def _over_ours(values: Values, count: int, *methods: str) -> list[float]:
    """By data set: the bytes of the cheapest of these methods, over the default's."""
    return [
        min(_total(values, data, count, method) for method in methods)
        / _total(values, data, count, "default")
        for data in TWINS
    ]


def headline(values: Values) -> str:
    (won, lost), (won_one, lost_one) = (decided(contests(values, each)) for each in (FOUR, ONE))
    return (
        f"Against the best published method in {len(TWINS) * len(MARKETS)} markets, with four models each: "
        f"significantly better in {len(won) or 'none'}, and worse in {len(lost) or 'none'}. "
        f"With one model each: better in {len(won_one) or 'none'}, and worse in {len(lost_one) or 'none'}"
    )


def bytes_headline(values: Values) -> str:
    one, most = (between(_over_ours(values, count, "elsi-traverse"), ".1f") for count in (1, MOST))
    uploading = between(_over_ours(values, 1, UPLOADING, "rkme-task"), ".0%")
    return (
        f"At equal precision, ELSI-traverse takes {one} times our bytes to find and fetch one model, and "
        f"{most} times for four. Uploading the user's specification takes {uploading} of ours for one"
    )


def losses_headline(values: Values) -> str:
    _, lost = decided(family := contests(values, BEST_UNLABELLED))
    return (
        f"Of the data sets with unseen users, pooled training is ahead {behind(values, 'pooled')}, and "
        f"FedAvg {behind(values, 'fedavg')}. For users with a twin among the developers, "
        "if specifications carry no labels, a published method "
        f"is significantly ahead on {len(lost) or 'none'} of {len(family)} data sets"
    )


BLOCKS = {
    "market-even": losses,
    "market-even-tests": verdicts,
    "market-bytes": all_bytes,
    "readme-even": headline,
    "readme-bytes": bytes_headline,
    "readme-market-losses": losses_headline,
}

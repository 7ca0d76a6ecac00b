"""The blocks on the ELSI paper's experiment."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from benchmarks.figures.markdown import listed, table
from benchmarks.suites.market.contests import NAMES, PUBLISHED, Contest, against_best, decided
from benchmarks.suites.market.paper import JUDGED, RATIOS, SEEDS
from benchmarks.suites.market.words import number, title, titles

Values = Mapping[str, Any]
COLUMNS = NAMES | {"default-single": "Default, one", "default": "Default, four", "oracle": "Oracle"}
SHOWN = (0.4, 1.0)
# RKME-task and ELSI-traverse in the whole market, from Table 1 of Liu, Tan and Zhou (2024).
TABLE_1 = {"postures": (23.43, 11.27), "bank": (14.13, 12.31), "mushroom": (16.29, 6.29), "m5": (2.19, 2.14)}


def _by_seed(values: Values, data: str, ratio: float, method: str) -> list[float]:
    return [values[f"paper/{data}/{seed}"][method][RATIOS.index(ratio)] for seed in SEEDS]


def contests(values: Values, method: str) -> list[Contest]:
    """One for each judged data set and ratio."""
    return [
        against_best(
            data,
            f"{ratio:.0%}",
            _by_seed(values, data, ratio, method),
            {rival: _by_seed(values, data, ratio, rival) for rival in PUBLISHED},
        )
        for data in JUDGED
        for ratio in RATIOS
    ]


def losses(values: Values) -> str:
    def cell(data: str, method: str) -> str:
        return "/".join(number(fmean(_by_seed(values, data, ratio, method))) for ratio in SHOWN)

    data = *JUDGED, "postures"
    rows = ([name, *(cell(each, method) for each in data)] for method, name in COLUMNS.items())
    return table(["Method", *map(title, data)], rows)


def regret(values: Values, method: str) -> float:
    """Its loss above the oracle's, as a share of the best published method's: the mean over data sets."""

    def share(data: str) -> float:
        own = [each for each in contests(values, method) if each.data == data]
        oracle = fmean(fmean(_by_seed(values, data, ratio, "oracle")) for ratio in RATIOS)
        ours, theirs = fmean(fmean(each.ours) for each in own), fmean(fmean(each.theirs) for each in own)
        return (ours - oracle) / (theirs - oracle)

    return fmean(map(share, JUDGED))


def verdicts(values: Values) -> str:
    def told(method: str) -> str:
        won, lost = decided(contests(values, method))
        where = f" ({titles(each.data for each in lost)})" * bool(lost)
        sets = len({each.data for each in won})
        return f"better in {len(won)}, on {sets} data sets, and worse in {len(lost) or 'none'}{where}"

    return (
        f"With one model the default is significantly {told('default-single')}. With four it is "
        f"{told('default')}. With one, its loss above the oracle's is {regret(values, 'default-single'):.2f} "
        "of the rival's"
    )


def behind(values: Values) -> str:
    """Where the default's one model has a higher mean loss than the rival's, significant or not."""
    family = contests(values, "default-single")
    return titles(each.data for each in family if fmean(each.ours) > fmean(each.theirs))


def published(_: Values) -> str:
    return listed([f"{one:.2f}/{other:.2f} on {title(data)}" for data, (one, other) in TABLE_1.items()])


BLOCKS = {
    "market-paper": losses,
    "market-paper-tests": verdicts,
    "market-paper-table-1": published,
    "market-paper-losses": behind,
}

"""How well the default foretells its own loss."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from wareyard.scenarios.market.queries import estimates


class Foretold(NamedTuple):
    ratio: float  # the median of estimate over loss
    coverage: float
    untrusted: int
    queries: int


def told(queries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What one seed keeps. Ratios are counted by their first two decimals, which keeps the file small."""
    judged = [estimates({"one": [dict(query)]})["one"] for query in queries]
    return {
        "ratios": Counter("inf" if each["ratio"] is None else f"{each['ratio']:.2f}" for each in judged),
        "covered": sum(each["coverage"] == 1 for each in judged),
        "untrusted": sum(not query["trusted"] for query in queries),
    }


def foretold(seeds: Sequence[Mapping[str, Any]]) -> Foretold:
    ratios = [float(ratio) for each in seeds for ratio in Counter(each["ratios"]).elements()]
    covered, untrusted = (sum(each[key] for each in seeds) for key in ("covered", "untrusted"))
    return Foretold(median(ratios), covered / len(ratios), untrusted, len(ratios))

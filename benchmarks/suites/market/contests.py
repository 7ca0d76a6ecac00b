"""Paired tests over seeds, of our method against the best published one."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import stats

from wareyard.audit.findings.statistics import holm

# By their keys, with their names in the manual.
NAMES = {
    "random": "Random",
    "a-distance": "A-distance",
    "rkme-task": "RKME-task",
    "elsi-hash": "ELSI-hash",
    "elsi-traverse": "ELSI-traverse",
}
PUBLISHED = tuple(NAMES)
LEVEL = 0.05


class Contest(NamedTuple):
    """The losses are by seed."""

    data: str
    market: str
    rival: str
    ours: Sequence[float]
    theirs: Sequence[float]


def against_best(
    data: str, market: str, ours: Sequence[float], rivals: Mapping[str, Sequence[float]]
) -> Contest:
    """The rival is chosen on the same seeds, which favours it."""
    rival = min(rivals, key=lambda name: fmean(rivals[name]))
    return Contest(data, market, rival, ours, rivals[rival])


def paired_p(one: Sequence[float], other: Sequence[float]) -> float:
    """The two-sided paired t-test. Differences that never vary give it nothing to test, and count as 1."""
    return float(stats.ttest_rel(one, other).pvalue) if np.ptp(np.subtract(one, other)) > 1e-12 else 1.0


def decided(family: Sequence[Contest]) -> tuple[list[Contest], list[Contest]]:
    """Those that we significantly win, and those that we lose, with Holm's correction over the family."""
    adjusted = holm([paired_p(each.ours, each.theirs) for each in family])
    clear = [each for each, p in zip(family, adjusted, strict=True) if p < LEVEL]
    won = [each for each in clear if fmean(each.ours) < fmean(each.theirs)]
    return won, [each for each in clear if each not in won]

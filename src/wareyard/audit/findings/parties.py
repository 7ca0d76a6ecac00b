"""One party's standing under an attack, and bounds on it that hold for thousands of parties at once."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import special

from wareyard.audit.findings.statistics import Interval, Moments, Scored, midranks, p_value
from wareyard.base import Floats, Ints

MOST_ROWS_NAMED = 10
# A leak of a few rows hardly moves the mean rank, so the highest scores are also tested by themselves.
_TOP = 0.02


class PartyFigures(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The worst party of a finding. Its interval allows for its having been picked as the worst."""

    party: str
    rows: tuple[int, ...]
    evidence: tuple[int, ...] = ()
    members: int | None = None
    controls: int | None = None
    p_value: float | None = None
    auc: float | None = None
    auc_interval: Interval | None = None
    rate: float | None = None
    control_rate: float | None = None
    copies: int | None = None


class Standing(NamedTuple):
    """`found` counts the members that outscore all but 0, 1, 2, 4, 8, … of the controls."""

    party: str
    members: int
    controls: int
    ranks: Moments
    top: Moments
    auc: float
    deviation: float
    found: Ints

    @classmethod
    def of(cls, party: str, scored: Scored) -> "Standing":
        m, n = len(scored.members), len(scored.controls)
        ranks = midranks(np.concatenate([scored.members, scored.controls]))
        moments = Moments.of(ranks / (m + n + 1), m)
        top = Moments.of(1.0 * (ranks > (1 - _TOP) * (m + n)), m)
        area, spread = scored.auc_and_deviation()
        # DeLong's estimate vanishes for a small sample that happens to separate. This one does not.
        shuffled = math.sqrt(moments.variance) * (m + n + 1) / (m * n)
        thresholds = np.sort(scored.controls)[-1 - _passed(n)]
        found = m - np.searchsorted(np.sort(scored.members), thresholds, "right")
        return cls(party, m, n, moments, top, area, max(spread, shuffled), found)

    @property
    def p_value(self) -> float:
        return min(1.0, 2 * p_value([self.ranks]), 2 * p_value([self.top]))

    def auc_interval(self, alpha: float) -> Interval:
        """Each end fails with a chance of α."""
        reach = -float(special.ndtri(alpha)) * self.deviation
        return max(0.0, self.auc - reach), min(1.0, self.auc + reach)

    def tpr(self, false_alarms: float) -> float:
        """At the laxest of the thresholds that allows no more than this."""
        return float(self.found[_passed(self.controls) <= false_alarms * self.controls].max() / self.members)

    def mostly_exposed(self, alpha: float) -> bool:
        """Whether it is sure that most of its rows outscore all of these controls."""
        return bool(self._rates(alpha)[0][0] > 0.5)

    def least_tpr(self, false_alarms: float, alpha: float) -> float:
        """Where a threshold gives more false alarms, the attacker acts on a random share of its hits."""
        tpr, fpr = self._rates(alpha)
        return float((tpr * np.minimum(1, false_alarms / fpr)).max())

    def least_epsilon(self, delta: float, alpha: float) -> float:
        tpr, fpr = self._rates(alpha)
        return math.log(max(1.0, ((tpr - delta) / fpr).max()))

    def _rates(self, alpha: float) -> tuple[Floats, Floats]:
        """At each threshold, Clopper–Pearson's least rate of members found, and most of false alarms."""
        passed, each = _passed(self.controls), alpha / (2 * len(self.found))
        tpr = special.betaincinv(np.maximum(self.found, 1), self.members - self.found + 1, each)
        return tpr * (self.found > 0), special.betainccinv(passed + 1, self.controls - passed, each)


def _passed(controls: int) -> Ints:
    return np.append(0, 2 ** np.arange((controls // 2).bit_length()))


def highest_rows(scored: Scored) -> tuple[int, ...]:
    """The numbers of the members that the attack is surest of."""
    if scored.rows is None:
        return ()
    return tuple(scored.rows[np.argsort(-scored.members, kind="stable")[:MOST_ROWS_NAMED]].tolist())

"""Intervals, ROC curves and tests for attacks that give each row a score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from wareyard.base import Floats, Ints

ALPHA = 0.05
"""The chance of any false finding for one method, and one minus the level of every interval."""

Interval = tuple[float, float]
_TAIL = 20


# Not `scipy.stats`: it takes 0.6 s to import, and its intervals took 300 times as long and its ranks 3 times.
def wilson(hits: int, trials: int, alpha: float = ALPHA) -> Interval:
    """Wilson's score interval for a rate."""
    z = float(special.ndtri(1 - alpha / 2))
    centre = (hits + z * z / 2) / (trials + z * z)
    reach = z * math.sqrt(hits * (trials - hits) / trials + z * z / 4) / (trials + z * z)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def clopper_pearson(hits: int, trials: int, alpha: float = ALPHA) -> Interval:
    """The exact interval for a rate. Each end fails with probability at most α/2."""
    low = special.betaincinv(hits, trials - hits + 1, alpha / 2) if hits else 0.0
    high = special.betaincinv(hits + 1, trials - hits, 1 - alpha / 2) if hits < trials else 1.0
    return float(low), float(high)


def risk(attack: float, control: float) -> float:
    """The share of what the control leaves to be won that the attack wins (Giomi et al., 2023)."""
    return (attack - control) / (1 - control) if control < 1 else 0.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment: the chance that any true null gets an adjusted value of α or less is at most α."""
    order = np.argsort(p_values, kind="stable")
    steps = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return adjusted.tolist()


def midranks(values: Floats) -> Floats:
    """Ranks from 1, with ties sharing their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[inverse]


def quantiles(values: Floats, shares: Floats) -> Floats:
    """As `np.quantile`, bit for bit. That partitions once for each share, and is slow for thousands."""
    ordered = np.sort(values, axis=None)
    places = (len(ordered) - 1) * shares
    below = places.astype(np.intp)
    low, high, beyond = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)], places - below
    return np.where(beyond < 0.5, low + (high - low) * beyond, high - (high - low) * (1 - beyond))


@dataclass(frozen=True)
class Scored:
    """An attack's scores for one party's members, and for controls of that party. Higher says "member".

    `rows` numbers the members in the data. `margins` has, for each planted row, its score less its rival's.
    `everyone` has the score of each candidate, in their order.
    """

    members: Floats
    controls: Floats
    rows: Ints | None = None
    margins: Floats | None = None
    everyone: Floats | None = None

    @classmethod
    def join(cls, pieces: Sequence["Scored"]) -> "Scored":
        members, controls = ([getattr(p, side) for p in pieces] for side in ("members", "controls"))
        rows = [p.rows for p in pieces if p.rows is not None]
        return cls(np.concatenate(members), np.concatenate(controls), np.concatenate(rows) if rows else None)

    @classmethod
    def pool(cls, parties: Sequence["Scored"]) -> "Scored":
        """All parties together, each trimmed to the same number of controls for a member.

        Untrimmed, a party with high scores and few controls would look like a leak.
        """
        ratio = float(np.median([len(party.controls) / len(party.members) for party in parties]))
        members = [party.members[: math.ceil(len(party.controls) / ratio - 1e-9)] for party in parties]
        controls = [party.controls[: math.ceil(len(party.members) * ratio - 1e-9)] for party in parties]
        return cls(np.concatenate(members), np.concatenate(controls))

    def auc(self) -> tuple[float, Interval]:
        """The area under the ROC curve, with DeLong's interval."""
        area, deviation = self.auc_and_deviation()
        reach = float(special.ndtri(1 - ALPHA / 2)) * deviation
        return area, (max(0.0, area - reach), min(1.0, area + reach))

    def auc_and_deviation(self) -> tuple[float, float]:
        members, controls = np.sort(self.members), np.sort(self.controls)
        beaten, losing = _shares_below(controls, members), _shares_below(members, controls)
        if min(len(members), len(controls)) < 2:
            return float(beaten.mean()), 1.0
        return float(beaten.mean()), math.sqrt(
            beaten.var(ddof=1) / len(members) + losing.var(ddof=1) / len(controls)
        )

    def threshold(self, false_alarms: float) -> float:
        """The lowest score that at most this share of the controls exceed."""
        allowed = math.floor(round(false_alarms * len(self.controls), 9))
        return float(self._ordered[-1 - allowed]) if allowed < len(self.controls) else -math.inf

    @cached_property
    def _ordered(self) -> Floats:
        return np.sort(self.controls)

    def tpr(self, false_alarms: float) -> tuple[float, Interval]:
        """The share of members found at this rate of false alarms.

        The threshold is itself an estimate, so the interval spans the thresholds that the controls leave
        plausible, and then the members' own sampling error.
        """
        m, n = len(self.members), len(self.controls)
        strict, lax = wilson(round(false_alarms * n), n)
        least, found, most = (
            int((self.members > self.threshold(rate)).sum()) for rate in (strict, false_alarms, lax)
        )
        return found / m, (wilson(min(least, found), m)[0], wilson(max(most, found), m)[1])

    def roc(self, false_alarms: Floats) -> Floats:
        """The share of members found at each of these rates."""
        return np.array([(self.members > self.threshold(rate)).mean() for rate in false_alarms])


def _shares_below(ordered: Floats, values: Floats) -> Floats:
    """Ties count half."""
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (
        2 * len(ordered)
    )


class Moments(NamedTuple):
    """Of the members' sum, were the values dealt at random: its `excess` over its mean, and how it varies.

    `step` is how far the sum jumps when one of many equal values gives way to the next.
    """

    excess: float = 0.0
    variance: float = 0.0
    third: float = 0.0
    step: float = 0.0

    @classmethod
    def of(cls, values: Floats, members: int) -> "Moments":
        """The members come first."""
        m, n, total = members, len(values) - members, len(values)
        distinct, counts = np.unique(values, return_counts=True)
        if not m or not n or len(distinct) == 1:
            return cls()
        gaps, centred = np.diff(distinct), values - values.mean()
        squares = centred * centred
        third = m * n * (n - m) / ((total - 1) * max(total - 2, 1)) * (squares @ centred) / total
        step = gaps[np.maximum(counts[1:], counts[:-1]) > 1].max(initial=gaps.min())
        return cls(
            float(centred[:m].sum()), m * n / (total - 1) * float(squares.mean()), float(third), float(step)
        )


def p_value(strata: Sequence[Moments]) -> float:
    """The one-sided permutation test of the members' sum, by its first three moments and a Pearson III curve.

    With rare events a normal curve gives too small a p, for two reasons. The sum is skewed, and it moves in
    steps, so half of one is taken off. A negative skew thins the upper tail, and is not counted on.
    """
    if not (variance := sum(each.variance for each in strata)):
        return 1.0
    z = (sum(each.excess for each in strata) - max(each.step for each in strata) / 2) / math.sqrt(variance)
    skew = sum(max(each.third, 0.0) for each in strata) / variance**1.5
    if skew < 1e-3:
        return float(special.ndtr(-z))
    shape = 4 / skew**2
    return float(max(special.gammaincc(shape, max(0.0, shape + z * math.sqrt(shape))), special.ndtr(-z)))


def sum_test(strata: Sequence[Scored]) -> float:
    """The p-value of "members' values are no higher than controls'", within each stratum."""
    return p_value(
        [Moments.of(np.r_[each.members, each.controls].astype(float), len(each.members)) for each in strata]
    )


def rank_test(parties: Sequence[Scored]) -> float:
    """Van Elteren's rank test: do members outscore the controls *of their own party*?"""
    strata = []
    for party in parties:
        ranks = midranks(np.concatenate([party.members, party.controls]))
        strata.append(Moments.of(ranks / (len(ranks) + 1), len(party.members)))
    return p_value(strata)


def closeness_test(parties: Sequence[Scored], near: float) -> float:
    """The p-value of "points copy members no more than they copy controls".

    Each row has its distance to a point in units of its own spacing, or infinity. Members may have too many
    near copies, or one that is far too close. For the second, the chance of a ratio under r is taken to
    fall as rᵃ, with a at half of Hill's estimate from the next closest rows, and at least 1.
    """
    ratios = Scored.join(parties)
    if not (ratios.members < near).any():
        return 1.0
    many = sum_test(
        [Scored(1.0 * (party.members < near), 1.0 * (party.controls < near)) for party in parties]
    )
    control = float(ratios.controls.min(initial=1.0))
    if control == 0:
        return min(1.0, 2 * many)
    every = np.concatenate([ratios.members, ratios.controls])
    tail = np.sort(every[np.isfinite(every) & (every > 0)])[1 : _TAIL + 1]
    spread = float(np.log(tail[-1:] / tail[:-1]).sum())
    power = max(1.0, (len(tail) - 2) / spread / 2) if spread > 0 and len(tail) == _TAIL else 1.0
    closer = min(1.0, float(ratios.members.min()) / control)
    odds = len(ratios.members) / len(ratios.controls) * closer**power
    return min(1.0, 2 * many, 2 * odds / (1 + odds))


def matching_test(hits: int, expected: float) -> float:
    """The chance of this many right guesses, were the same guesses dealt to the targets at random."""
    return float(special.gammainc(hits, expected)) if hits else 1.0


def epsilon_lower_bound(
    scored: Scored, delta: float, rng: np.random.Generator, alpha: float = ALPHA
) -> float:
    """An ε below which the scores could not have arisen, at confidence 1 − α.

    (ε, δ)-privacy requires TPR ≤ e^ε·FPR + δ. As in TAPAS, one part of the scores chooses the threshold,
    and the rest gives Clopper–Pearson bounds on the two rates.
    """
    members, controls = rng.permutation(scored.members), rng.permutation(scored.controls)
    m, n = len(members) // 3, len(controls) // 3
    if not m or not n:
        return 0.0
    choosing, judging = Scored(members[:m], controls[:n]), Scored(members[m:], controls[n:])
    thresholds = [choosing.threshold(rate) for rate in np.geomspace(0.001, 0.9, 40)]
    best = max(thresholds, key=lambda threshold: _epsilon(choosing, threshold, delta, alpha))
    return max(0.0, _epsilon(judging, best, delta, alpha))


def _epsilon(scored: Scored, threshold: float, delta: float, alpha: float) -> float:
    tpr = clopper_pearson(int((scored.members > threshold).sum()), len(scored.members), alpha)[0]
    fpr = clopper_pearson(int((scored.controls > threshold).sum()), len(scored.controls), alpha)[1]
    return math.log((tpr - delta) / fpr) if tpr > delta else -math.inf

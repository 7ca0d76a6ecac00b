"""Intervals, ROC curves and tests for attacks that give each row a score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from wareyard.base import Floats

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


@dataclass(frozen=True)
class Scored:
    """An attack's scores for one party's members, and for controls of that party. Higher says "member"."""

    members: Floats
    controls: Floats

    @classmethod
    def join(cls, pieces: Sequence["Scored"]) -> "Scored":
        return cls(np.concatenate([p.members for p in pieces]), np.concatenate([p.controls for p in pieces]))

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
        m, n = len(self.members), len(self.controls)
        ranks = midranks(np.concatenate([self.members, self.controls]))
        beaten = (ranks[:m] - midranks(self.members)) / n
        beating = (ranks[m:] - midranks(self.controls)) / m
        area = float(beaten.mean())
        if min(m, n) < 2:
            return area, (0.0, 1.0)
        reach = float(special.ndtri(1 - ALPHA / 2)) * math.sqrt(
            beaten.var(ddof=1) / m + beating.var(ddof=1) / n
        )
        return area, (max(0.0, area - reach), min(1.0, area + reach))

    def threshold(self, false_alarms: float) -> float:
        """The lowest score that at most this share of the controls exceed."""
        allowed = math.floor(round(false_alarms * len(self.controls), 9))
        return float(np.sort(self.controls)[-1 - allowed]) if allowed < len(self.controls) else -math.inf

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


def sum_test(strata: Sequence[Scored]) -> float:
    """The one-sided p-value of "members' values are no higher than controls'", within each stratum.

    This is the permutation test of the members' sum, by its exact first three moments and a Pearson III
    curve. The third matters for rare events, where a normal curve would raise false alarms.
    """
    excess = variance = third = 0.0
    for stratum in strata:
        m, n = len(stratum.members), len(stratum.controls)
        total = m + n
        values = np.concatenate([stratum.members, stratum.controls]).astype(float)
        if not m or not n or np.ptp(values) == 0:
            continue
        values -= values.mean()
        excess += values[:m].sum()
        variance += m * n / (total - 1) * np.mean(values**2)
        if total > 2:
            third += m * n * (n - m) / ((total - 1) * (total - 2)) * np.mean(values**3)
    if variance == 0:
        return 1.0
    z, skew = excess / math.sqrt(variance), third / variance**1.5
    if skew < 1e-3:
        # With a negative skew the upper tail is thinner than the normal's, which is then the safe side.
        return float(special.ndtr(-z))
    shape = 4 / skew**2
    return float(special.gammaincc(shape, max(0.0, shape + z * math.sqrt(shape))))


def rank_test(parties: Sequence[Scored]) -> float:
    """Van Elteren's rank test: do members outscore the controls *of their own party*?"""
    strata = []
    for party in parties:
        ranks = midranks(np.concatenate([party.members, party.controls]))
        strata.append(Scored(*np.split(ranks / (len(ranks) + 1), [len(party.members)])))
    return sum_test(strata)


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

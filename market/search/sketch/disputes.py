"""Where two developers describe the same rows and disagree about them, other developers' models decide."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from wareyard.market.search.sketch.appraisal import Appraisal, Claim
from wareyard.methods.sketch.labels import label_variance, squared_errors
from wareyard.methods.sketch.sketch import covers

# Claims conflict when the best model of each leaves more than this share of the other's variance unexplained.
_CONTRADICTION = 0.5
_CLEAR_VERDICT = 1.1


def outvoted(appraisal: Appraisal, claims: Sequence[Claim], learnwares: Sequence[int]) -> list[Claim]:
    """The claims that lose a dispute on both sides' points. The witnesses are among `learnwares`."""
    losers = []
    for one, other in combinations(claims, 2):
        if not _conflict(appraisal, one, other):
            continue
        if witnesses := [each for each in learnwares if each not in one.learnwares + other.learnwares]:
            here = _disbelief(appraisal, witnesses, one, other)
            there = _disbelief(appraisal, witnesses, other, one)
            if here > _CLEAR_VERDICT and there < 1:
                losers.append(one)
            elif there > _CLEAR_VERDICT and here < 1:
                losers.append(other)
    return losers


def _conflict(appraisal: Appraisal, one: Claim, other: Claim) -> bool:
    """Models also fail on rows unlike their own, so only a failure on the same ground counts."""
    first, second = one.where, other.where
    for claim, rival, where in ((one, other, first), (other, one, second)):
        loss = appraisal.losses(rival.learnwares[:1], claim)[0]
        if loss**2 <= _CONTRADICTION * label_variance(claim.labels, where.weights):
            return False
    return covers(first, second) and covers(second, first)


def _disbelief(appraisal: Appraisal, witnesses: list[int], claim: Claim, rival: Claim) -> float:
    """At the claim's points: the witnesses' distance from its labels, over that from the rival's model.

    Lower quartiles, since most models are strangers to these rows, and a few may be accomplices.
    """
    weights = claim.where.weights
    said = appraisal.answers(witnesses, claim.where)
    versions = claim.labels, appraisal.answers(rival.learnwares[:1], claim.where)[0]
    own, rivals = (np.quantile(squared_errors(said, each) @ weights, 0.25) for each in versions)
    return float(np.sqrt(own / max(rivals, 1e-100)))

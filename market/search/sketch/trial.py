"""The market tests itself: each of some developers is held out, and its labelled points play a stranger."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats
from wareyard.market.search.sketch.appraisal import Appraisal, Claim
from wareyard.market.search.sketch.index import SketchIndex
from wareyard.market.search.sketch.lessons import teachers
from wareyard.market.search.sketch.reranker import plausible
from wareyard.methods.losses import NO_ANSWER
from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.rkme.rkhs import gram_row, inner_product
from wareyard.methods.sketch import forecast
from wareyard.methods.sketch.labels import squared_errors
from wareyard.protocol.messages.sketch import MOST_REACH, Outlook

_NEIGHBOURS, _LOOKED_AT = 6, 10
_SHARES = np.linspace(0, 1, 11)
_STEEPNESS = np.geomspace(0.5, 8, 13)
# Models carry over if a typical stranger's error is at most this share of the best constant's.
_TRANSFERS = 0.95
# With so many developers held out, half of the generalist's share is believed.
_FEW = 4
_TINY_RATE = 0.003
_UNTESTED_RATE, _UNTESTED_RMSE = 0.2, 1.0


class Stranger(NamedTuple):
    """A held-out claim, and the nearest of other developers'. `answers` is theirs, at its points."""

    claim: Claim
    neighbours: list[Claim]
    mixture: Mixture
    answers: Floats

    def blend(self, generalist: Floats | None, share: float) -> Floats:
        routed = np.tensordot(self.mixture.weights, self.answers, 1)
        return routed if generalist is None else (1 - share) * routed + share * generalist

    def error(self, said: Floats) -> float:
        return float(self.claim.where.weights @ squared_errors(said, self.claim.labels))


def hold_out(claim: Claim, appraisal: Appraisal, index: SketchIndex) -> Stranger | None:
    """None if no other developer is near whose models work there."""
    where = claim.where
    near = (
        each
        for place in index.around(where.weights @ where.points, _LOOKED_AT)
        for each in appraisal.claims(place)
    )
    others = plausible([claim, *(each for each in near if each.developer != claim.developer)])[1:]
    while neighbours := others[:_NEIGHBOURS]:
        mixture, anchors = Mixture(inner_product(where, where)), [each.where for each in neighbours]
        mixture.add(anchors, np.array(gram_row(where, anchors)))
        answers = np.zeros((len(neighbours), *claim.labels.shape))
        for place in mixture.by_place():
            best, weights = teachers(appraisal, neighbours[place])
            said = appraisal.answers(best, where)
            if not (weights := weights * (said != NO_ANSWER).all(axis=(1, 2))).any():
                del others[place]  # A user would leave out models that fail, too.
                break
            answers[place] = np.tensordot(weights / weights.sum(), said, 1)
        else:
            return Stranger(claim, neighbours, mixture, answers)
    return None


def outlook(strangers: Sequence[Stranger], generalist: Mapping[Claim, Floats], classifying: bool) -> Outlook:
    """`generalist` has the answers at each claim's points of a network that was not taught by that claim."""
    if not strangers:
        return Outlook()
    share = _best_share(strangers, generalist, classifying) if generalist else 0.0
    blends = [each.blend(generalist.get(each.claim), share) for each in strangers]
    levels = [each.claim.where.weights @ each.claim.labels for each in strangers]
    constant = np.mean(levels, axis=0) if classifying else np.median(levels, axis=0)
    rounding = (1e-6 * float(np.abs(constant).max())) ** 2 + 1e-200
    ratios = [
        each.error(said) / (each.error(constant) + rounding)
        for each, said in zip(strangers, blends, strict=True)
    ]
    transfers = bool(np.median(ratios) <= _TRANSFERS**2)
    excesses = np.array(
        [_excess(each, said, classifying) for each, said in zip(strangers, blends, strict=True)]
    )
    found = Outlook(
        share if transfers else 0.0,
        transfers,
        float(np.median([each.mixture.zeta**2 for each in strangers])),
        float(np.median(excesses)),
        _best_steepness(strangers, blends, excesses) if classifying else 1.0,
    )
    misses = sorted(
        abs(_miss(*each, found, classifying)) for each in zip(strangers, blends, excesses, strict=True)
    )
    # The rank that a further stranger's miss stays below nine times in ten, as in conformal prediction.
    reach = misses[min(math.ceil(0.9 * (len(misses) + 1)), len(misses)) - 1]
    # Fewer than nine misses cannot show that rank, so the interval is widened by what they lack.
    reach += max(1 - len(misses) / 9, 0) * (_UNTESTED_RATE if classifying else _UNTESTED_RMSE)
    return found.rounded(min(reach, MOST_REACH))


def _best_share(
    strangers: Sequence[Stranger], generalist: Mapping[Claim, Floats], classifying: bool
) -> float:
    """Losses are compared by their logarithms, so that a few absurd claims cannot decide.

    The trial's blend is only like a user's, so a share that helps at all is moved half of the way to a half.
    """
    losses = np.zeros(len(_SHARES))
    for each in strangers:
        noise = (each.claim.noise or 0.0) ** (1 if classifying else 2)
        errors = (
            np.array([each.error(each.blend(generalist.get(each.claim), share)) for share in _SHARES]) + noise
        )
        losses += np.log(errors + 0.1 * np.median(errors) + 1e-200)
    if not (best := float(_SHARES[losses.argmin()])):
        return 0.0
    return (best + 0.5) / 2 / (1 + (_FEW / len(strangers)) ** 2)


def _excess(stranger: Stranger, said: Floats, classifying: bool) -> float:
    """What is lost beyond the noise: an error rate, or a squared error."""
    if not classifying:
        return stranger.error(said)
    labels = stranger.claim.labels
    missed = labels.max(axis=1) - labels[np.arange(len(said)), said.argmax(axis=1)]
    return float(stranger.claim.where.weights @ missed)


def _best_steepness(strangers: Sequence[Stranger], blends: Sequence[Floats], excesses: Floats) -> float:
    """The one at which a blend's unsureness is as often above its excess as below."""
    unsure = np.array(
        [
            [_unsure(each, said, steepness) for each, said in zip(strangers, blends, strict=True)]
            for steepness in _STEEPNESS
        ]
    )
    bias = np.median(np.log((unsure + _TINY_RATE) / (excesses + _TINY_RATE)), axis=1)
    return float(_STEEPNESS[np.abs(bias).argmin()])


def _unsure(stranger: Stranger, said: Floats, steepness: float) -> float:
    return float(stranger.claim.where.weights @ forecast.unsureness(np.clip(said, 1e-30, 1), steepness))


def _miss(stranger: Stranger, said: Floats, excess: float, found: Outlook, classifying: bool) -> float:
    """How far its loss is from what it would have been told to expect."""
    weights, power = stranger.mixture.weights, 1 if classifying else 2
    noise = float(weights @ [(each.noise or 0.0) ** power for each in stranger.neighbours]) ** (1 / power)
    if classifying:
        unsure = _unsure(stranger, said, found.steepness)
    else:
        unsure = float(weights @ squared_errors(stranger.answers, said) @ stranger.claim.where.weights)
    strange = forecast.strangers_excess(unsure, found.excess, found.transfers, classifying)
    told = forecast.expected_loss(noise, 0.0, strange, classifying)
    real = forecast.expected_loss(stranger.claim.noise or 0.0, 0.0, excess, classifying)
    return forecast.stabilised(real, classifying) - forecast.stabilised(told, classifying)

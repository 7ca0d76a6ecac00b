"""The max-model predictor and the multiparty multiclass (MPMC) margin of HMR (Wu, Liu and Zhou 2019).

Parties are numbered by their place in the list that is given, and a tie goes to the lower number.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats, Ints

NOBODY = -1


class LocalScores(NamedTuple):
    """One party's hᵢ(x, y) for some rows: a column for each class in its own label set 𝒴ᵢ."""

    classes: Ints
    scores: Floats


class Margins(NamedTuple):
    """Eq. 8 for each row. Where no party scores y, or none scores another class, that party is `NOBODY`."""

    margin: Floats  # ρ_H(x, y)
    positive: Ints  # i⁺, who scores y highest
    negative: Ints  # i⁻, who scores a wrong class highest
    rival: Ints  # y⁻, that wrong class


def max_model(parties: Sequence[LocalScores], rows: int, classes: int) -> tuple[Floats, Ints]:
    """h_H(x, y) = maxᵢ hᵢ(x, y) for every row and class, and the party that attains it."""
    best = np.full((classes, rows), -np.inf, np.result_type(np.float32, *(part.scores for part in parties)))
    holder = np.full((classes, rows), NOBODY, np.int32)
    for party, (own, scores) in enumerate(parties):
        for label, column in zip(own, scores.T, strict=True):
            np.putmask(holder[label], column > best[label], party)
            np.maximum(best[label], column, out=best[label])
    return best.T, holder.T


def predict(parties: Sequence[LocalScores], rows: int, classes: int) -> Ints:
    """The max-model predictor's class for each row."""
    return max_model(parties, rows, classes)[0].argmax(axis=1)


def margins(parties: Sequence[LocalScores], y: Ints, classes: int) -> Margins:
    """ρ_H(x, y) = h_{i⁺}(x, y) − h_{i⁻}(x, y⁻), with i⁺, i⁻ and y⁻ as in Eq. 8."""
    rows = np.arange(len(y))
    best, holder = max_model(parties, len(y), classes)
    right, positive = best[rows, y], holder[rows, y]
    best[rows, y], holder[rows, y] = -np.inf, NOBODY
    rival = best.argmax(axis=1)
    margin = np.full(len(y), -np.inf, best.dtype)
    np.subtract(right, best[rows, rival], out=margin, where=positive != NOBODY)
    return Margins(margin, positive, holder[rows, rival], rival)


def additive_update(
    weights: Floats, x: Floats, raised: int | None, lowered: int | None, step: float
) -> Floats:
    """A linear scorer's weights (inputs, classes) after a triple: i⁺ adds η·x to y, i⁻ takes η·x from y⁻.

    By the supplement's Theorem 1, the margin on x then rises by at least η‖x‖².
    """
    weights = weights.copy()
    if raised is not None:
        weights[:, raised] += step * x
    if lowered is not None:
        weights[:, lowered] -= step * x
    return weights

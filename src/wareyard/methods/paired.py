"""Student's paired test, for observations that may draw on the same sources."""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

Sources = Mapping[Hashable, float]  # how much of one observation comes from each source


class Paired(NamedTuple):
    """A mean difference, its 95% interval and its two-sided p. The last three need two independent pairs."""

    difference: float
    low: float | None
    high: float | None
    p: float | None
    pairs: int


def paired_test(differences: Sequence[float], sources: Sequence[Sources] | None = None) -> Paired:
    """Test whether the differences have a mean of zero.

    Each difference is taken to be a weighted sum of independent effects, one for each of its `sources`. So
    two differences correlate by the cosine of their weights, and those of one source count as one. Without
    a common source this is Student's test exactly.
    """
    from scipy.special import stdtr, stdtrit

    n, mean = len(differences), float(np.mean(differences))
    shared, left, degrees = _overlap(sources) if sources else (n, n - 1, n - 1)
    if left < 1e-6:
        return Paired(mean, None, None, None, n)
    variance = float(np.square(np.subtract(differences, mean)).sum()) / left
    error = math.sqrt(variance * shared) / n
    half = float(stdtrit(degrees, 0.975)) * error
    p = 2 * float(stdtr(degrees, -abs(mean) / error)) if error else float(mean == 0)
    return Paired(mean, mean - half, mean + half, p, n)


def _overlap(sources: Sequence[Sources]) -> tuple[float, float, float]:
    """1ᵀR1, tr(CR), and Satterthwaite's degrees of freedom tr(CR)² / tr(CRCR).

    R = WWᵀ holds the correlations, W the weights in rows of length 1, and C takes off the mean. With effects
    of variance 1, the first is n² times the mean's variance, and the second the expected sum of squares.
    """
    from scipy.sparse import csr_array

    n, columns = len(sources), {name: at for at, name in enumerate(dict.fromkeys(chain(*sources)))}
    lengths = [math.hypot(*each.values()) for each in sources]
    cells = [(row, columns[k], w / lengths[row]) for row, each in enumerate(sources) for k, w in each.items()]
    rows, places, weights = zip(*cells, strict=True)
    W = csr_array((weights, (rows, places)), (n, len(columns)))
    totals = W.sum(axis=0)
    shared = float(totals @ totals)
    left = n - shared / n
    squares = (W.T @ W).power(2).sum() - 2 * np.square(W @ totals).sum() / n + (shared / n) ** 2
    return shared, left, max(left**2 / squares, 1.0) if squares > 0 else 1.0

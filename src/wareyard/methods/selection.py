"""Order statistics, where numpy's general ones would take much of a query's time."""

import numpy as np

from wareyard.base import Floats

_LANES = 256


def ceiling(values: Floats, count: int) -> float:
    """A value that at least `count` of these do not exceed, and seldom many more."""
    lanes = max(_LANES, 4 * count)
    if depth := len(values) // lanes:
        values = values[: depth * lanes].reshape(depth, lanes).min(axis=0)
    return float(np.partition(values, count - 1)[count - 1])


def median(values: Floats) -> float:
    """As numpy's, for a short list without NaN."""
    ordered = np.sort(values)
    return float((ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2)

"""Small stand-ins for a specification: its points merged into a few, and rounded to a grid."""

from typing import NamedTuple

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.kernel import squared_distances
from wareyard.methods.rkme.specification import Specification

WEIGHT_LEVELS = 63
_COVER = 1.2


class Sketch(NamedTuple):
    """Whole numbers, which travel without loss, so both ends of a query hold the same anchor.

    A point is `steps` times the grid's grain, and its weight is in proportion to the square of its `level`.
    """

    steps: Floats
    levels: Floats

    def specification(self, grain: float, gamma: float) -> Specification:
        weights = self.levels.astype(np.float64) ** 2
        return Specification(self.steps.astype(np.float64) * grain, weights / weights.sum(), gamma)


def merge(specification: Specification, size: int, grain: float) -> tuple[Sketch, Floats]:
    """A sketch of at most `size` points, and the matrix that merges any values by point likewise."""
    if size == 1:  # A query sends dozens of these.
        averaging = specification.weights[None] / specification.weights.sum()
        return _rounded(averaging @ specification.points, np.array([float(WEIGHT_LEVELS)]), grain), averaging
    used = np.flatnonzero(specification.weights)
    groups = _groups(specification.points[used], size)
    averaging = np.zeros((groups.max() + 1, len(specification.weights)))
    averaging[groups, used] = specification.weights[used]
    weights = averaging.sum(axis=1)
    averaging /= weights[:, None]
    levels = np.maximum(np.rint(WEIGHT_LEVELS * np.sqrt(weights / weights.max())), 1)
    return _rounded(averaging @ specification.points, levels, grain), averaging


def _rounded(points: Floats, levels: Floats, grain: float) -> Sketch:
    return Sketch(np.rint(points / grain) + 0.0, levels)


def covers(one: Specification, other: Specification) -> bool:
    """Whether the other's points are as near to the first's as to each other, as if of the same rows."""
    among = squared_distances(other.points, other.points)
    np.fill_diagonal(among, np.inf if len(among) > 1 else 0)
    across = squared_distances(other.points, one.points)
    return bool(other.weights @ across.min(axis=1) <= _COVER * other.weights @ among.min(axis=1))


def _groups(points: Floats, size: int) -> Ints:
    """Ward's clusters. They keep far points apart, however light, and a model's worst errors lie there."""
    if len(points) <= size:
        return np.arange(len(points))
    from scipy.cluster.hierarchy import linkage

    return _cut(linkage(points, "ward"), size)


def _cut(merges: Floats, size: int) -> Ints:
    """As scipy's `fcluster` with "maxclust", but from 0. That one spends far longer on checking its input."""
    count, heights = len(merges) + 1, merges[:, 2]
    made = int(heights.searchsorted(heights[count - size - 1], "right"))
    children = merges[:, :2].astype(np.intp).tolist()
    groups, found, pending = [0] * (count + made), 0, [2 * count - 2]
    while pending:
        if (node := pending.pop()) < count + made:
            groups[node], found = found, found + 1
        else:
            left, right = children[node - count]
            pending += (left, right) if left < count <= right else (right, left)  # Single points come last.
    for merged in reversed(range(made)):
        left, right = children[merged]
        groups[left] = groups[right] = groups[count + merged]
    return np.array(groups[:count])

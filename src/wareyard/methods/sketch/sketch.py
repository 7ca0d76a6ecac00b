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
    used = np.flatnonzero(specification.weights)
    groups = _groups(specification.points[used], size)
    averaging = np.zeros((groups.max() + 1, len(specification.weights)))
    averaging[groups, used] = specification.weights[used]
    weights = averaging.sum(axis=1)
    averaging /= weights[:, None]
    levels = np.maximum(np.rint(WEIGHT_LEVELS * np.sqrt(weights / weights.max())), 1)
    return Sketch(np.rint(averaging @ specification.points / grain) + 0.0, levels), averaging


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
    if size == 1:
        return np.zeros(len(points), np.intp)
    from scipy.cluster.hierarchy import fcluster, linkage

    return fcluster(linkage(points, "ward"), size, "maxclust") - 1

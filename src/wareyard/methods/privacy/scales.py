"""Where a party's rows and targets lie, and how widely, found from noisy counts with no bounds given."""

import math

import numpy as np

from wareyard.base import Floats
from wareyard.methods.privacy.curator import Curator

# Sizes from 2⁻⁴⁰ to 2⁶², in steps of four, on both sides of zero. No target is larger.
_SIZES = 2.0 ** np.arange(-40, 63, 2)
_EDGES = np.concatenate([-_SIZES[::-1], _SIZES])
_ZERO = len(_SIZES) - 1  # the cell that holds 0
_MOST_ROUNDS, _BINS = 6, 12
# A count stands out at so many deviations of its noise. A wrong size would ruin a model, so that bar is high.
_SURE, _LIKELY = 4.5, 2.5
# A histogram is bought with noise of this share of the rows, for between these shares of the budget.
_NOISE, _LEAST, _MOST, _CLOSER = 1 / 20, 0.004, 0.6, 0.25
_CENTRE_SHARE, _RADIUS_SHARE = 0.05, 0.03
_RADII = 2.0 ** np.arange(-4, 4.1, 0.5)


def share_for_counts(rows: int, curator: Curator) -> float:
    """What a histogram costs in which a cell with a quarter of the rows stands out."""
    return max((curator.count_deviation(1.0) / (_NOISE * rows)) ** 2, _LEAST)


def locate(y: Floats, curator: Curator) -> tuple[float, float] | None:
    """A centre and a scale for the values, or None if the noise hides even their size.

    One histogram finds their sizes. Each later one divides the range that stood out in the last (after
    Karwa and Vadhan, 2018), so a narrow band far from zero is found too.
    """
    share = min(share_for_counts(len(y), curator), _MOST)
    deviation = curator.count_deviation(share)
    counts = _histogram(y, _EDGES, curator, share)
    if counts.max() < _SURE * deviation:
        return None
    if counts.argmax() == _ZERO and curator.left > _MOST:
        # Most targets are zero, so the size of the others needs a closer look, and there is no band to find.
        counts, deviation = _histogram(y, _EDGES, curator, _CLOSER), curator.count_deviation(_CLOSER)
        counts *= (counts > _SURE * deviation) | (np.arange(len(counts)) == counts.argmax())
        return _moments(_EDGES, counts)
    beside = np.abs(np.arange(len(counts)) - counts.argmax()) <= 2
    centre, scale = _moments(_EDGES, counts * (counts > np.where(beside, _LIKELY, _SURE) * deviation))
    for _ in range(min(_MOST_ROUNDS, int(_MOST / 2 / share) - 1)):
        edges, before = np.linspace(centre - 3 * scale, centre + 3 * scale, _BINS + 1), scale
        counts = _histogram(y, edges, curator, share)
        counts *= counts > _LIKELY * deviation
        if not counts.any():
            break
        if (closer := _moments(edges, counts))[1] > before / 2:
            return closer
        # Rows that are left out of a narrow band would be far too large on its scale.
        if counts.sum() < len(y) - _LIKELY * deviation * math.sqrt(np.count_nonzero(counts)):
            break
        centre, scale = closer
    return centre, scale


def _histogram(y: Floats, edges: Floats, curator: Curator, share: float) -> Floats:
    return curator.counts(share, np.searchsorted(edges[1:-1], y, "right"), len(edges) - 1)


def _moments(edges: Floats, counts: Floats) -> tuple[float, float]:
    middles = (edges[1:] + edges[:-1]) / 2
    centre = float(np.average(middles, weights=counts))
    return centre, math.sqrt(np.average((middles - centre) ** 2 + np.diff(edges) ** 2 / 12, weights=counts))


def centre_and_radius(X: Floats, expected: float, curator: Curator) -> tuple[Floats, float]:
    """The rows' mean, shrunk to zero as far as noise explains it, and their usual distance from it."""
    count, left = len(X), curator.left
    share, bound = _CENTRE_SHARE * left, 1.5 * expected
    centre = curator.sums(share, bound, (X, np.ones((count, 1))))[0][:, 0] / count
    centre *= max(0.0, 1 - X.shape[1] * (bound * curator.deviation(share) / count) ** 2 / (centre @ centre))
    share = min(share_for_counts(count, curator), _RADIUS_SHARE * left)
    return centre, radius(X - centre, expected, curator, share)


def radius(X: Floats, expected: float, curator: Curator, share: float) -> float:
    """The rows' usual length, within a factor of 16 of the one `expected`, which it is if noise hides it."""
    steps = np.log2(np.maximum(np.linalg.norm(X, axis=1) / expected, _RADII[0])) * 2 + len(_RADII) // 2
    counts = curator.counts(share, np.minimum(np.rint(steps), len(_RADII) - 1).astype(int), len(_RADII))
    weights = np.maximum(counts - _LIKELY * curator.count_deviation(share), 0)
    if weights.sum() < len(X) / 8:
        return expected
    return expected * float(np.exp(np.average(np.log(_RADII), weights=weights)))

"""The proxy A-distance between two specifications (Ben-David et al., 2006)."""

import numpy as np

from wareyard.cache import remembered
from wareyard.methods.rkme.rkhs import require_comparable
from wareyard.methods.rkme.specification import Specification

# Against weights that sum to 1 and standardised columns: just enough to keep the fit well posed.
_RIDGE = 1e-2


def a_distance(one: Specification, other: Specification) -> float:
    """2·(1 − 2·error), for a linear classifier that tells the two sets of weighted points apart.

    The classifier is a ridge regression on ±1, whose leave-one-out error has a closed form. An error
    above one half gives a negative distance. That is kept: it still orders sets that are alike.
    """
    require_comparable([one, other])
    return remembered(
        ("a-distance", one.digest, other.digest), lambda: 2 * (1 - 2 * _held_out_error(one, other))
    )


def _held_out_error(one: Specification, other: Specification) -> float:
    weights = np.concatenate([one.weights, other.weights]) / 2
    sides = np.repeat([1.0, -1.0], [len(one.weights), len(other.weights)])
    points = np.concatenate([one.points, other.points], dtype=np.float64)
    points = points[:, np.ptp(points, axis=0) > 0]
    points -= weights @ points
    weighted = points.T * weights
    # Each side weighs one half and the points are centred, so the intercept is 0, with leverage `weights`.
    spread = weighted @ points
    spread[np.diag_indices_from(spread)] += _RIDGE + 1e-12 * np.trace(spread)
    solved = np.linalg.solve(spread, weighted)
    leverage = weights + np.einsum("ij,ji->i", points, solved)
    # The held-out prediction is this over 1 − leverage, which is positive.
    held_out = points @ (solved @ sides) - leverage * sides
    return float(weights[held_out * sides <= 0].sum())

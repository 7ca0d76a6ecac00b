"""How a user's rows are related to the finalists: drawn from some of their parts, or only near them."""

import numpy as np

from wareyard.base import Floats
from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.rkme.rkhs import densities_of_few
from wareyard.methods.rkme.simplex import simplex_objective, solve_simplex

# A specification stands for its developer's sample only roughly, so more rows than this sharpen no test.
_TELLING_ROWS = 400
# Each pair is where a user begins to count as a stranger, and where it wholly does. First, ζ² over that of a
# typical developer from the others. Or else ζ² over sampling noise, while it is not tiny beside that.
_LIKE_DEVELOPERS = 0.3, 0.7
_BEYOND_NOISE, _NOT_TINY = (3.0, 6.0), (0.05, 0.1)
# In standard errors. It is high because the developers' samples and their sketches err too.
_SIGNIFICANT = 6.0


def strangeness(mixture: Mixture, rows: int, apart: float | None) -> float:
    """From 0, for rows that the mixture explains, to 1. `apart` is a held-out developer's typical ζ²."""
    distance = mixture.zeta**2
    noise = max(1 - mixture.squared_norm, 1e-6) / min(rows, _TELLING_ROWS)
    beyond_noise = _ramp(distance / noise, _BEYOND_NOISE)
    if not apart:
        return beyond_noise
    return max(
        _ramp(distance / apart, _LIKE_DEVELOPERS), min(beyond_noise, _ramp(distance / apart, _NOT_TINY))
    )


def significant_weights(mixture: Mixture, X: Floats, densities: Floats | None = None) -> Floats:
    """The mixture's weights without the anchors that sampling noise alone would have let in.

    It starts from the nearest anchor, and adds one while moving towards it is a clear gain on the rows.
    """
    gram, products = mixture.gram, mixture.products
    at_rows = densities_of_few(X, mixture.anchors) if densities is None else densities
    rows = min(len(X), _TELLING_ROWS)
    weights = np.eye(len(products))[(np.diag(gram) - 2 * products).argmin()]
    for _ in products[1:]:
        better = []
        for other in np.flatnonzero((mixture.weights > 0) & (weights == 0)):
            used, moved = [*np.flatnonzero(weights), other], np.zeros(len(weights))
            moved[used] = solve_simplex(gram[np.ix_(used, used)], products[used])
            step = moved - weights
            slope, error = step @ (products - gram @ weights), np.sqrt((at_rows @ step).var() / rows)
            if moved[other] and slope > _SIGNIFICANT * error:
                better.append(moved)
        if not better:
            break
        weights = min(better, key=lambda each: simplex_objective(gram, products, each))
    return weights


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.interp(value, ends, (0, 1)))

"""The quadratic programme over the simplex that weights both points (ELSI, Eq. 1) and anchors (Eq. 11)."""

import daqp
import numpy as np

from wareyard.base import Floats

_EQUALITY = 5  # daqp's mark for a constraint that always holds with equality
_RIDGES = (1e-9, 1e-7, 1e-5, 1e-3, 1e-1)


def solve_simplex(gram: Floats, target: Floats) -> Floats:
    """The w ≥ 0 with Σw = 1 that minimises wᵀ·gram·w − 2·targetᵀw. Unused weights are exactly zero.

    Repeated embeddings make `gram` singular and rounding can make it indefinite, so the smallest ridge
    that the solver accepts is added.
    """
    size = len(target)
    scale = float(gram.diagonal().max()) or 1.0
    hessian = (gram + gram.T).astype(np.float64) / (2 * scale)
    linear = -np.asarray(target, np.float64) / scale
    # The first `size` bounds are on the weights themselves, and the last is on their sum.
    upper, lower, sense = np.full(size + 1, 1e30), np.zeros(size + 1), np.zeros(size + 1, np.intc)
    upper[size], lower[size], sense[size] = 1, 1, _EQUALITY
    for ridge in _RIDGES:
        ridged = hessian + ridge * np.eye(size)
        weights, _, status, info = daqp.solve(
            ridged, linear, np.ones((1, size)), upper, lower, sense, primal_tol=1e-9, eps_prox=0
        )
        if status > 0 and abs(weights.sum() - 1) < 1e-6:
            weights[(info["lam"][:size] != 0) | (weights < 1e-9)] = 0
            return weights / weights.sum()
    raise ArithmeticError("The Gram matrix is far from positive semi-definite.")


def shortest_mixture(vectors: Floats, ridge: float) -> Floats:
    """The w on the simplex that minimises ‖wᵀ·vectors‖² + ridge·‖w‖². Few of many vectors get any weight.

    With the ridge as a further coordinate for each vector, that is the point of their hull nearest to zero.
    Its weights are in proportion to the multipliers of the dual: the shortest u with every vector·u ≥ 1.
    """
    count, width = vectors.shape
    squares = np.einsum("ij,ij->i", vectors, vectors)
    scale = float(squares.min() + ridge) or 1.0
    rows = np.zeros((count, width + count))
    rows[:, :width] = vectors / np.sqrt(scale)
    np.fill_diagonal(rows[:, width:], np.sqrt(ridge / scale))
    bounds = np.full(count, 1e30), np.ones(count), np.zeros(count, np.intc)
    *_, status, info = daqp.solve(None, None, rows, *bounds, primal_tol=1e-10, eps_prox=0)
    weights = np.maximum(-info["lam"], 0)
    if status > 0 and weights.any():
        return weights / weights.sum()
    return np.eye(count)[squares.argmin()]


def simplex_objective(gram: Floats, target: Floats, weights: Floats) -> float:
    """What `solve_simplex` minimises. Add the target's own squared norm to get a squared distance."""
    return float(weights @ gram @ weights - 2 * target @ weights)

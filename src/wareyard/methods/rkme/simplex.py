"""The quadratic programme over the simplex that weights both points (ELSI, Eq. 1) and anchors (Eq. 11)."""

import math

import daqp
import numpy as np

from wareyard.base import Floats

_EQUALITY = 5  # daqp's mark for a constraint that always holds with equality
_LET_IN = 16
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

    Both terms scale alike, so Σw = 1 may become the penalty (Σw − 1)², which changes only the length of w.
    That is non-negative least squares. It is solved on a few vectors, with more let in while any would help.
    """
    from scipy.optimize import nnls

    squares = np.einsum("ij,ij->i", vectors, vectors)
    scale = float(squares.min() + ridge) or 1.0
    columns = np.vstack([np.ones(len(vectors)), vectors.T / np.sqrt(scale)])
    few = squares.argsort(kind="stable")[:_LET_IN]
    height, root = len(columns), math.sqrt(ridge / scale)
    target = np.zeros(height + len(vectors))
    target[0] = 1
    while True:
        matrix, chosen = np.zeros((height + len(few), len(few))), columns[:, few]
        matrix[:height], matrix[height:].flat[:: len(few) + 1] = chosen, root
        found = nnls(matrix, target[: len(matrix)], maxiter=30 * len(few))[0]
        slopes = (chosen @ found - target[:height]) @ columns
        slopes[few] = 0
        best = slopes.argsort(kind="stable")[:_LET_IN]
        if not len(helping := best[slopes[best] < -1e-12]):
            break
        few = np.concatenate([few, helping])
    weights = np.zeros(len(vectors))
    weights[few] = found / found.sum()
    return weights


def simplex_objective(gram: Floats, target: Floats, weights: Floats) -> float:
    """What `solve_simplex` minimises. Add the target's own squared norm to get a squared distance."""
    return float(weights @ gram @ weights - 2 * target @ weights)

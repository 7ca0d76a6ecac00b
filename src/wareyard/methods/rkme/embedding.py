"""The rows' empirical embedding, and the two halves of ELSI's Eq. 1 against it: points, and weights."""

from typing import NamedTuple

import numpy as np

from wareyard.base import Floats
from wareyard.methods.rkme.kernel import KernelRows, exponentiate
from wareyard.methods.rkme.simplex import simplex_objective, solve_simplex

_DAMPING = 0.2
_MOMENTUM = 0.35
_BLOCK_VALUES = 2**16  # A block of the kernel matrix stays in the processor's cache.


class _Measure(NamedTuple):
    """At each point z: the rows' mean of k(x, z)·x, their mean of k(x, z), and the other points' k."""

    pull: Floats
    density: Floats
    gram: Floats


class Embedding:
    """That of the first `most` rows. It works in the coordinates of `KernelRows.scaled`."""

    def __init__(self, rows: KernelRows, mass: Floats, most: int) -> None:
        self._rows = rows.first(most)
        mass = mass[:most] / mass[:most].sum()
        self._moments = self._rows.extended * mass.astype(rows.dtype)[:, None]

    def best_weights(self, points: Floats) -> Floats:
        """The optimal β for fixed points."""
        _, density, gram = self._measure(self._rows.scaled(points))
        return solve_simplex(gram, density)

    def descend(self, points: Floats, steps: int) -> Floats:
        """Damped Gauss-Newton steps, with momentum. A step that does not lower Eq. 1 is halved instead."""
        at = self._rows.scaled(points)
        pull, density, gram = self._measure(at)
        # A point without weight has no gradient, and would never come back.
        weights = 0.8 * solve_simplex(gram, density) + 0.2 / len(at)
        value, length, last = simplex_objective(gram, density, weights), 1.0, np.zeros_like(at)
        for _ in range(steps):
            curvature = gram * weights
            crowd = curvature.sum(axis=1)
            excess = density - crowd
            force = pull - curvature @ at - excess[:, None] * at
            curvature.flat[:: len(at) + 1] += _DAMPING * crowd + np.maximum(excess, 0)
            step = length * np.linalg.solve(curvature, force) + _MOMENTUM * last
            trial = self._measure(at + step)
            trial_value = simplex_objective(trial.gram, trial.density, weights)
            if trial_value < value:
                at, last, value, (pull, density, gram) = at + step, step, trial_value, trial
            else:
                last, length = np.zeros_like(at), length / 2
        return self._rows.unscaled(at)

    def _measure(self, scaled: Floats) -> _Measure:
        rows, points = self._rows.extended, self._rows.extend(scaled)
        sums, block = np.zeros(points.shape), max(256, _BLOCK_VALUES // len(points))
        for start in range(0, len(rows), block):
            kernel = exponentiate(points @ rows[start : start + block].T)
            sums += kernel @ self._moments[start : start + block]
        as_rows = points.copy()
        as_rows[:, -2], as_rows[:, -1] = points[:, -1], 1
        return _Measure(sums[:, :-2], sums[:, -1], exponentiate(as_rows @ points.T).astype(np.float64))

"""Reduces rows to a few weighted points with nearly the same kernel mean embedding (ELSI, Eq. 1)."""

import numpy as np

from wareyard.base import Floats
from wareyard.methods.cells import cell_means, drop_starved, feed_starved, keep_off_rows, well_fed
from wareyard.methods.kernel import KernelRows, gaussian
from wareyard.methods.simplex import simplex_objective, solve_simplex

# A larger table is fitted on a sample of this many rows, which adds at most its inverse to MMD² on average.
_SAMPLE = 50_000
_SEEDING_ROWS_PER_POINT = 20
_LLOYD_STEPS = 2
_DESCENT_STEPS = (4, 4, 3)
_DAMPING = 0.3


def reduce_rows(
    X: Floats, size: int, gamma: float, min_rows: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """At most `size` float32 points and their weights. With `min_rows` above 1, the rules of `cells` hold."""
    most = max(_SAMPLE, 10 * size * min_rows)
    # A cell only grows with the rows that the sample leaves out, so its rule holds for them all.
    rows, mass = _distinct(X if len(X) <= most else X[rng.choice(len(X), most, replace=False)])
    count = max(1, min(size, len(rows) // min_rows))
    if count == len(rows):
        return rows.astype(np.float32), mass
    embedding = _Embedding(rows, mass, gamma)
    points = _k_means(rows, count, gamma, rng)
    for steps in _DESCENT_STEPS:
        points = embedding.descend(points, steps)
        if min_rows > 1:
            points = feed_starved(points, rows, embedding.rows, min_rows)
            points = points[well_fed(-embedding.rows.exponents(points), min_rows)]
    if min_rows > 1:
        # From here on points are only removed, which can neither starve another nor bring one near a row.
        points = keep_off_rows(points, rows, rows if len(X) <= most else _distinct(X)[0])
        points = drop_starved(points.astype(np.float32), rows, min_rows)
    points = points.astype(np.float32)
    weights = embedding.best_weights(points)
    return points[weights > 0], weights[weights > 0]


class _Embedding:
    """The rows' empirical embedding, and the two halves of Eq. 1 against it."""

    def __init__(self, rows: Floats, mass: Floats, gamma: float) -> None:
        self.rows = KernelRows(rows, gamma)
        self._gamma = gamma
        self._centre = mass @ rows
        moments = np.column_stack([(rows - self._centre) * mass[:, None], mass])
        self._moments = moments.astype(self.rows.dtype)

    def best_weights(self, points: Floats) -> Floats:
        """The optimal β for fixed points."""
        _, density, gram = self._measure(points)
        return solve_simplex(gram, density)

    def descend(self, points: Floats, steps: int) -> Floats:
        """Damped Gauss-Newton steps on the points. A step that does not lower Eq. 1 is halved instead."""
        pull, density, gram = self._measure(points)
        weights = solve_simplex(gram, density)
        # A point without weight has no gradient, and would never come back.
        weights = 0.8 * weights + 0.2 / len(points)
        value, length = simplex_objective(gram, density, weights), 1.0
        for _ in range(steps):
            centred = points - self._centre
            crowd = gram @ weights
            force = pull - gram @ (weights[:, None] * centred) - (density - crowd)[:, None] * centred
            damping = _DAMPING * crowd + np.maximum(density - crowd, 0)
            moved = points + length * np.linalg.solve(gram * weights + np.diag(damping), force)
            trial = self._measure(moved)
            trial_value = simplex_objective(trial[2], trial[1], weights)
            if trial_value < value:
                points, value, (pull, density, gram) = moved, trial_value, trial
            else:
                length /= 2
        return points

    def _measure(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """At each point z: the rows' mean of k(x, z)·x, their mean of k(x, z), and the other points' k."""
        sums = (self.rows.kernel(points).T @ self._moments).astype(np.float64)
        return sums[:, :-1], sums[:, -1], gaussian(points, points, self._gamma).astype(np.float64)


def _distinct(X: Floats) -> tuple[Floats, Floats]:
    """The rows that differ in float32, and the share of `X` that each makes up."""
    rows = np.ascontiguousarray(X, np.float32) + np.float32(0)  # adding zero turns −0.0 into 0.0
    as_bytes = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    _, first, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    return rows[first].astype(np.float64), counts / len(X)


def _k_means(rows: Floats, count: int, gamma: float, rng: np.random.Generator) -> Floats:
    """A few of Lloyd's steps on a sample.

    Seeds are spread over coarse clusters in proportion to their size. k-means++ would seek out the
    outliers, which must not get points of their own.
    """
    sample = rows[rng.permutation(len(rows))[: count * _SEEDING_ROWS_PER_POINT]]
    prepared = KernelRows(sample, gamma)

    def settle(points: Floats) -> Floats:
        for _ in range(_LLOYD_STEPS):
            points = cell_means(sample, prepared.exponents(points).argmax(axis=1), points)
        return points

    strata = prepared.exponents(settle(sample[: 1 + count // 4])).argmax(axis=1)
    evenly = (np.arange(count) * len(sample)) // count
    return settle(sample[np.argsort(strata, kind="stable")[evenly]])

"""Reduces rows to a few weighted points with nearly the same kernel mean embedding (ELSI, Eq. 1)."""

import sys

import numpy as np

from wareyard.base import Floats
from wareyard.methods.rkme.cells import (
    cell_means,
    drop_starved,
    feed_starved,
    keep_off_rows,
)
from wareyard.methods.rkme.embedding import Embedding
from wareyard.methods.rkme.kernel import KernelRows

# A larger table is fitted on a sample of this many rows, which adds at most its inverse to MMD² on average.
_SAMPLE = 50_000
_SEEDING_ROWS_PER_POINT = 20
_LLOYD_STEPS = 2
_LEAST_ROWS = 1000
# Each stage's steps, and the most rows for each point that it looks at. Only the last needs them all.
_STAGES = ((4, 10), (3, 40), (2, sys.maxsize))
# With this many times the rows that the points need, few points starve, and feeding waits for the last stage.
_AMPLE = 8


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
    order = rng.permutation(len(rows))  # From here on, the first rows are a sample.
    rows, mass = rows[order], mass[order]
    prepared = KernelRows(rows, gamma)
    points = _k_means(rows, prepared, count)
    for steps, rows_per_point in _STAGES:
        seen = max(rows_per_point * count, _LEAST_ROWS)
        embedding = Embedding(prepared, mass, seen)
        # Points that no rule holds back have further to go.
        points = embedding.descend(points, steps + (min_rows == 1))
        if min_rows > 1 and (seen >= len(rows) or len(rows) <= _AMPLE * min_rows * count):
            points = feed_starved(points, rows, prepared, min_rows)
    if min_rows > 1:
        # From here on points are only removed, which can neither starve another nor bring one near a row.
        points = keep_off_rows(points, rows, prepared, rows if len(X) <= most else _distinct(X)[0])
        points = drop_starved(points.astype(np.float32), rows, prepared, min_rows)
    points = points.astype(np.float32)
    weights = embedding.best_weights(points)
    return points[weights > 0], weights[weights > 0]


def _distinct(X: Floats) -> tuple[Floats, Floats]:
    """The rows that differ in float32, and the share of `X` that each makes up. Their order is not `X`'s."""
    rows = np.ascontiguousarray(X, np.float32) + np.float32(0)  # adding zero turns −0.0 into 0.0
    # Hashes sort far faster than rows, and where they all differ, so do the rows.
    hashes = rows.view(np.uint32) @ np.cumprod(np.full(rows.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    order = hashes.argsort()
    if np.diff(hashes[order]).all():
        return rows[order].astype(np.float64), np.full(len(rows), 1 / len(rows))
    as_bytes = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    _, first, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    return rows[first].astype(np.float64), counts / len(X)


def _k_means(rows: Floats, prepared: KernelRows, count: int) -> Floats:
    """A few of Lloyd's steps on the first rows.

    Seeds are spread over coarse clusters in proportion to their size. k-means++ would seek out the
    outliers, which must not get points of their own.
    """
    sample = rows[: count * _SEEDING_ROWS_PER_POINT]
    prepared = prepared.first(len(sample))

    def settle(points: Floats) -> Floats:
        for _ in range(_LLOYD_STEPS):
            points = cell_means(sample, prepared.exponents(points).argmax(axis=1), points)
        return points

    strata = prepared.exponents(settle(sample[: 1 + count // 4])).argmax(axis=1)
    evenly = (np.arange(count) * len(sample)) // count
    return settle(sample[np.argsort(strata, kind="stable")[evenly]])

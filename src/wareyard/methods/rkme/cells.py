"""The two rules that keep single rows out of a specification.

A point's cell is the set of rows to which it is the nearest point. Every cell must hold enough rows, and
no point may be a near copy of a row. Callers pass distinct rows: ten copies of a record hide nobody.
"""

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.kernel import KernelRows, squared_distances

# The share of the gap between a row and its nearest neighbour that points stay out of. Below one half,
# these balls are disjoint, so leaving one never means entering another.
_KEEP_OUT = 1 / 3
# A row counts for a point only if it is nearer by this share, so no way of rounding can take it away.
_CLEAR_LEAD = 1e-4
_FEEDING_STEPS = 6
_NUDGE = 0.3
_BLOCK = 4096  # rows searched at once
_QUICK_BLOCK = 1024  # the same, where the block should stay in the processor's cache


def cell_means(rows: Floats, owners: Ints, points: Floats) -> Floats:
    """The mean of each point's rows. A point that owns none stays where it is."""
    counts = np.bincount(owners, minlength=len(points))
    owning = counts > 0
    starts = (np.cumsum(counts) - counts)[owning]
    means = points.astype(np.float64)
    means[owning] = np.add.reduceat(rows[np.argsort(owners, kind="stable")], starts) / counts[owning, None]
    return means


def feed_starved(points: Floats, rows: Floats, prepared: KernelRows, min_rows: int) -> Floats:
    """Points whose cells are too small are nudged towards the rows that they most nearly own, or dropped."""
    points = points.copy()
    closeness = prepared.exponents(points)
    everyone = np.arange(len(rows))
    for _ in range(_FEEDING_STEPS):
        owners = closeness.argmax(axis=1)
        starved = (np.bincount(owners, minlength=len(points)) < min_rows).nonzero()[0]
        if not len(starved) or len(points) == 1:
            return points
        shortfall = closeness[everyone, owners] - closeness.T[starved]
        wanted = shortfall.argpartition(min_rows, axis=1)[:, : min_rows + 1]
        points[starved] += _NUDGE * (rows[wanted].sum(axis=1) / (min_rows + 1) - points[starved])
        closeness[:, starved] = prepared.exponents(points[starved])
    return points[well_fed(-closeness, min_rows)]


def well_fed(distances: Floats, min_rows: int) -> Ints:
    """The points left by dropping the smallest cell until all have `min_rows` rows, or one remains.

    `distances` is (rows, points).
    """
    size = distances.shape[1]
    alive = np.ones(size, bool)
    owners = distances.argmin(axis=1)
    for _ in range(size - 1):
        counts = np.where(alive, np.bincount(owners, minlength=size), len(owners) + 1)
        poorest = counts.argmin()
        if counts[poorest] >= min_rows:
            break
        alive[poorest] = False
        orphans = np.flatnonzero(owners == poorest)
        owners[orphans] = np.where(alive, distances[orphans], np.inf).argmin(axis=1)
    return np.flatnonzero(alive)


def drop_starved(points: Floats, rows: Floats, prepared: KernelRows, min_rows: int) -> Floats:
    """The points that are clearly the nearest of at least `min_rows` rows, once the others are gone."""
    if _plainly_fed(points, prepared, min_rows):
        return points
    distances = squared_distances(rows, points)
    kept = well_fed(distances, min_rows)
    while len(kept) > 1:
        among = distances[:, kept]
        everyone, owners = np.arange(len(rows)), among.argmin(axis=1)
        nearest = among[everyone, owners]
        among[everyone, owners] = np.inf
        clear = nearest < (1 - _CLEAR_LEAD) * among.min(axis=1)
        counts = np.bincount(owners[clear], minlength=len(kept))
        if counts.min() >= min_rows:
            break
        kept = np.delete(kept, counts.argmin())
    return points[kept]


def _plainly_fed(points: Floats, prepared: KernelRows, min_rows: int) -> bool:
    """A quick proof that `drop_starved` would drop nothing. It reads only as many rows as it needs."""
    extended, error = prepared.extend(prepared.scaled(points)), prepared.rounding(points)
    counts = np.zeros(len(points), np.intp)
    for start in range(0, len(prepared.extended), _QUICK_BLOCK):
        closeness = extended @ prepared.extended[start : start + _QUICK_BLOCK].T
        near = closeness >= (closeness.max(axis=0) - error) / (1 - 2 * _CLEAR_LEAD) - error
        near &= near.sum(axis=0, dtype=np.uint16) == 1
        counts += near.sum(axis=1, dtype=np.uint16)
        if counts.min() >= min_rows:
            return True
    return False


def keep_off_rows(points: Floats, sample: Floats, prepared: KernelRows, rows: Floats) -> Floats:
    """The points, with each near copy of any of `rows` sent back to the mean of its cell in `sample`.

    With few columns the mean itself can fall beside a row by chance. It is then pushed just clear of it.
    """
    if len(rows) == 1:
        return points
    copies = _suspects(points, prepared) if rows is sample else np.ones(len(points), bool)
    if copies.any():
        copies[copies] = _near_copies(points[copies], rows)[0]
    if not copies.any():
        return points
    points = points.copy()
    owners = prepared.exponents(points).argmax(axis=1)
    theirs = copies[owners]
    means = cell_means(sample[theirs], owners[theirs], points)[copies]
    still, nearest, radius = _near_copies(means, rows)
    away = means[still] - rows[nearest[still]]
    away[~away.any(axis=1)] = 1
    away *= (radius[still] / np.linalg.norm(away, axis=1))[:, None]
    means[still] = rows[nearest[still]] + away
    points[copies] = means
    return points


def _suspects(points: Floats, prepared: KernelRows) -> NDArray[np.bool_]:
    """The points that may be near copies, found quickly: their nearest row is far nearer than the next.

    The gap between those two rows is at most the sum of their distances from the point.
    """
    extended, error = prepared.extend(prepared.scaled(points)), prepared.rounding(points)
    each, best = np.arange(len(points)), []
    for start in range(0, len(prepared.extended), _QUICK_BLOCK):
        closeness = extended @ prepared.extended[start : start + _QUICK_BLOCK].T
        for _ in range(2):
            nearest = closeness.argmax(axis=1)
            best.append(closeness[each, nearest])
            closeness[each, nearest] = -np.inf
    first, second = np.sort(-np.array(best, np.float64), axis=0)[:2]
    return np.asarray(second + error > (1 / _KEEP_OUT - 1) ** 2 * (first - error))


def _near_copies(points: Floats, rows: Floats) -> tuple[NDArray[np.bool_], Ints, Floats]:
    """Which points intrude on their nearest row, that row, and the radius that it keeps clear."""
    nearest, distances = _nearest_rows(points, rows, np.full(len(points), -1))
    _, gaps = _nearest_rows(rows[nearest], rows, nearest)
    radius = _KEEP_OUT * np.sqrt(gaps)
    return distances < radius**2, nearest, radius


def _nearest_rows(points: Floats, rows: Floats, excepted: Ints) -> tuple[Ints, Floats]:
    """Each point's nearest row other than its `excepted` one, and the squared distance to it."""
    nearest, least = np.zeros(len(points), np.intp), np.full(len(points), np.inf)
    for start in range(0, len(rows), _BLOCK):
        distances = squared_distances(points, rows[start : start + _BLOCK])
        inside = np.flatnonzero((start <= excepted) & (excepted < start + _BLOCK))
        distances[inside, excepted[inside] - start] = np.inf
        found = distances.min(axis=1)
        nearest = np.where(found < least, start + distances.argmin(axis=1), nearest)
        least = np.minimum(found, least)
    return nearest, least

"""Private stand-ins for a peer's labelled rows: a mixture of Gaussians for each class, and draws from it.

Whatever a peer then does with the draws costs no more privacy: its classes and counts, its specifications,
every version of its model, and its triples.
"""

import math

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.privacy import scales
from wareyard.methods.privacy.curator import Curator
from wareyard.methods.rkme.kernel import squared_distances

_CLASS_SHARE, _COUNT_SHARE, _MEAN_SHARE, _RADIUS_SHARE = 0.06, 0.02, 0.13, 0.01
# A class is kept if its count stands out by so many deviations of the noise, and a cell by fewer.
_SURE, _LIKELY = 4.0, 2.0
# A class gets as many cells as can each have a centre whose noise is this share of the rows' radius.
_BLUR, _MOST_CELLS, _ROUNDS = 0.15, 8, 3
_CLIP = 1.25


def synthesise(
    X: Floats, y: Ints, classes: int, radius: float, curator: Curator, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """About as many rows as there are, for all that `curator` has. `radius` is public."""
    X = X.astype(np.float64)
    sizes = curator.counts(_CLASS_SHARE, y, classes)
    kept = np.flatnonzero((sizes > _SURE * curator.count_deviation(_CLASS_SHARE)) | (sizes == sizes.max()))
    sizes = np.clip(sizes[kept], 1, len(X))
    centre, radius = scales.centre_and_radius(X, radius, curator)
    unit = curator.left
    blur = _CLIP * curator.deviation(_MEAN_SHARE * unit) * math.sqrt(X.shape[1])
    splits = np.clip(_BLUR * sizes / blur, 1, _MOST_CELLS).astype(int)
    centres, labels, weights = np.tile(centre, (len(kept), 1)), kept, sizes
    for nth in range(1 + _ROUNDS):
        if nth == 1:
            centres, labels = centres.repeat(splits, axis=0), labels.repeat(splits)
            centres += 0.02 * radius / math.sqrt(X.shape[1]) * rng.standard_normal(centres.shape)
        cells, residuals = _assigned(X, y, centres, labels)
        if nth:
            weights = curator.counts(_COUNT_SHARE * unit, cells, len(centres) + 1)[:-1]
            weights = np.where(splits.repeat(splits) > 1, np.maximum(weights, 1e-9), sizes.repeat(splits))
        # A class with one cell is averaged over the rounds. Others follow Lloyd's algorithm.
        rates = np.where(splits.repeat(splits) > 1, 1, 1 / nth) if nth else 1
        members = np.eye(len(centres) + 1)[cells, :-1]
        (pull,) = curator.sums(_MEAN_SHARE * unit, _CLIP * radius, (members, residuals))
        floor = _LIKELY * curator.count_deviation(_COUNT_SHARE * unit)
        centres = centres + pull * (rates / np.maximum(weights, max(floor, blur)))[:, None]
        radius = scales.radius(_assigned(X, y, centres, labels)[1], radius, curator, _RADIUS_SHARE * unit)
    spread = _spread(_assigned(X, y, centres, labels)[1], radius, curator)
    drawn = np.concatenate(
        [
            rng.choice(own, round(size), p=weights[own] / weights[own].sum())
            for own, size in zip(
                np.split(np.arange(len(centres)), np.cumsum(splits)[:-1]), sizes, strict=True
            )
        ]
    )
    drawn = rng.permutation(drawn)
    return (centres[drawn] + rng.standard_normal((len(drawn), X.shape[1])) @ spread).astype(
        np.float32
    ), labels[drawn]


def _assigned(X: Floats, y: Ints, centres: Floats, labels: Ints) -> tuple[Ints, Floats]:
    """Each row's nearest cell of its own class, and its offset from it. Rows with none share a last cell."""
    apart = np.where(y[:, None] == labels, squared_distances(X, centres), np.inf)
    cells, placed = apart.argmin(axis=1), np.isin(y, labels)
    return np.where(placed, cells, len(centres)), (X - centres[cells]) * placed[:, None]


def _spread(residuals: Floats, radius: float, curator: Curator) -> Floats:
    """A root of the covariance within cells. Directions that noise could explain share the rest evenly."""
    (count, width), bound, share = residuals.shape, (_CLIP * radius) ** 2, curator.left
    (moments,) = curator.sums(share, bound, (residuals, residuals))
    spreads, axes = np.linalg.eigh((moments + moments.T) / (2 * count))
    clear = spreads > bound * curator.deviation(share) / count * math.sqrt(2 * width)
    rest = max(radius**2 - spreads[clear].sum(), 0) / max(width - clear.sum(), 1)
    return (axes * np.sqrt(np.where(clear, spreads, rest))).T

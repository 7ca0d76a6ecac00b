"""Rows that a peer makes up to stand in for the other peers' data, of which it has only specifications.

A specification's points are averages, and a model that is shown them bare learns to spot smoothness
instead of the class. So each point borrows its texture from the peer's own rows, which costs no traffic.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.cells import cell_means
from wareyard.methods.kernel import squared_distances

NO_CLASS = -1

_NEAR_CELLS = 10
_SPREAD = 0.85  # Borrowed scatter points the wrong way at times, so less than all of it is used.
_MOST_PER_OWN_ROW = 12
_BLOCK_VALUES = 2**24
_INK_NOISE = 0.03


class Points(NamedTuple):
    """Specifications of several classes and peers, as one table."""

    points: Floats
    labels: Ints
    rows: Floats  # how many rows each point stands for

    def pick(self, count: int, rng: np.random.Generator) -> Ints:
        return rng.choice(len(self.rows), count, p=self.rows / self.rows.sum())


class StandIns(Protocol):
    def draw(self, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Fresh rows for one epoch, always as many, and their classes."""
        ...


class Scattered:
    """Scatters each point as the peer's own rows scatter about its own nearest points.

    There are as many stand-ins as the others have rows, up to a limit, so that each peer's probabilities
    estimate the same thing: those of the pooled data.
    """

    def __init__(self, X: Floats, own: Floats, others: Points, one_hot: Sequence[Sequence[int]]) -> None:
        centres = own if len(own) else X[:1]
        blocks = np.array_split(X, 1 + len(X) * len(centres) // _BLOCK_VALUES)
        nearest = np.concatenate([squared_distances(block, centres).argmin(axis=1) for block in blocks])
        used, cell = np.unique(nearest, return_inverse=True)
        means = cell_means(X.astype(np.float64), cell, centres[used])
        self._offsets = (_SPREAD * (X - means[cell])[np.argsort(cell, kind="stable")]).astype(np.float32)
        self._sizes = np.bincount(cell)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._near = np.argsort(squared_distances(others.points, means), axis=1, kind="stable")[
            :, :_NEAR_CELLS
        ]
        self._others = others
        self._one_hot = [np.array(group) for group in one_hot]
        self._count = min(round(others.rows.sum()), _MOST_PER_OWN_ROW * len(X))

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Ints]:
        picked = self._others.pick(self._count, rng)
        cells = self._near[picked, rng.integers(self._near.shape[1], size=self._count)]
        rows = self._offsets[self._starts[cells] + rng.integers(self._sizes[cells])]
        rows += self._others.points[picked]
        for group in self._one_hot:
            rows[:, group] = _one_category(self._others.points[:, group][picked], rng)
        return rows, self._others.labels[picked]


def _one_category(shares: Floats, rng: np.random.Generator) -> Floats:
    """A category drawn by its share. A tree would tell a stand-in from a row by any value but 0 and 1."""
    upper = np.cumsum(np.clip(shares, 0, 1), axis=1)
    # Shares that sum to less than 1 leave a chance of no category, which is how a missing one is encoded.
    drawn = rng.random((len(shares), 1)) * np.maximum(upper[:, -1:], 1)
    return np.diff(upper > drawn, axis=1, prepend=False).astype(np.float32)


class Strokes:
    """For handwriting, where a turned, mirrored or spliced character is hardly ever the same character.

    A third of the stand-ins are the others' points, inked like the peer's own images. The rest are the
    peer's own images, turned or spliced, and belong to no class.
    """

    def __init__(self, X: Floats, others: Points, shape: tuple[int, ...]) -> None:
        self._images = X.reshape(len(X), *shape[:2], -1)
        self._inks = np.sort(X, axis=1)
        self._others = others
        self._third = -(-len(X) // 2)

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Ints]:
        picked = self._others.pick(self._third, rng)
        decoys = np.concatenate([self._turned(rng), self._spliced(rng)])
        rows = np.concatenate(
            [self._inked(self._others.points[picked], rng), decoys.reshape(len(decoys), -1)]
        )
        return rows, np.append(self._others.labels[picked], np.full(len(decoys), NO_CLASS))

    def _some(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return rows[rng.integers(len(rows), size=self._third)]

    def _inked(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Histogram matching: pixels keep their order of darkness, and take a real image's values."""
        order = np.argsort(points + rng.normal(0, _INK_NOISE, points.shape), axis=1)
        rows = np.empty(points.shape, np.float32)
        np.put_along_axis(rows, order, self._some(self._inks, rng), axis=1)
        return rows

    def _turned(self, rng: np.random.Generator) -> Floats:
        """Each image under a symmetry of its frame other than the identity: three bits, not all zero."""
        images = self._some(self._images, rng)
        square = images.shape[1] == images.shape[2]
        bits = rng.integers(1, 8 if square else 4, size=(len(images), 1, 1, 1))
        images = np.where(bits & 1, images[:, ::-1], images)
        images = np.where(bits & 2, images[:, :, ::-1], images)
        return np.where(bits & 4, images.swapaxes(1, 2), images) if square else images

    def _spliced(self, rng: np.random.Generator) -> Floats:
        """One image on one side of a line through the centre, and a turned one on the other."""
        _, height, width, _ = self._images.shape
        down, across = np.linspace(-1, 1, height)[:, None, None], np.linspace(-1, 1, width)[:, None]
        angle = rng.uniform(0, 2 * np.pi, (self._third, 1, 1, 1))
        side = down * np.cos(angle) + across * np.sin(angle) > 0
        return np.where(side, self._some(self._images, rng), self._turned(rng))

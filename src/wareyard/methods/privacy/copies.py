"""Finding copies of rows among published vectors: a specification's points, or a model's constants."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.kernel import squared_distances

Tolerance = tuple[float, float]  # absolute, and relative

# A near copy is closer to a row than this share of the way to that row's nearest different neighbour.
NEAR = 0.25
# An exact copy differs by no more than a few float32 roundings in any column.
_ROUNDING = (2e-6, 2e-6)
# Fewer near copies than this could be chance, whatever their share of a tensor.
_TABLE_ROWS = 6
_SAMPLE = 12
_BLOCK_CELLS = 2_000_000


def _blocks(count: int, against: int) -> Iterator[slice]:
    """A few rows at a time, so that their distances to `against` others fit in little memory."""
    step = max(1, _BLOCK_CELLS // against)
    return (slice(start, start + step) for start in range(0, count, step))


@dataclass(frozen=True)
class Matches:
    """For each vector searched: its nearest row, and how near that is."""

    row: Ints
    ratio: Floats
    """The distance to the row, over the row's distance to its nearest different neighbour. 0 if exact."""

    @property
    def exact(self) -> Ints:
        """The distinct rows that are copied exactly."""
        return np.unique(self.row[self.ratio == 0])

    @property
    def near(self) -> Ints:
        """The distinct rows that are nearly copied, and not exactly."""
        return np.setdiff1d(self.row[self.ratio < NEAR], self.exact)


class RowFinder:
    """Rows, ready to be looked for. Equal rows count as one, at the position of the first."""

    def __init__(self, X: Floats) -> None:
        rows = np.ascontiguousarray(X + 0.0)  # −0 becomes 0
        _, first = np.unique(rows.view(f"V{rows.strides[0]}"), return_index=True)
        self._positions = np.sort(first)
        self._rows = rows[self._positions].astype(np.float64)
        self._centre = self._rows.mean(axis=0)
        self._centred = self._rows - self._centre
        self._norms = np.einsum("ij,ij->i", self._centred, self._centred)
        # Exact copies are found by binary search along one direction, without a scan of the rows.
        self._direction = np.sqrt(np.arange(2, rows.shape[1] + 2)) % 1 + 0.5
        along = self._rows @ self._direction
        self._order = np.argsort(along)
        self._along = along[self._order]

    def match(self, vectors: Floats) -> Matches:
        vectors = np.asarray(vectors, np.float64)
        index = self._nearest(vectors)
        found = self._rows[index]
        gap = np.linalg.norm(found - self._rows[self._nearest(found, index)], axis=1)
        distance = np.linalg.norm(vectors - found, axis=1)
        ratio = np.divide(distance, gap, out=np.full(len(gap), np.inf), where=gap > 0)
        ratio[_equal(vectors, found, _ROUNDING)] = 0
        return Matches(self._positions[index], ratio)

    def inside(self, tensors: Iterable[NDArray[Any]]) -> Ints:
        """The rows that a model with these constants embeds: as they are, rounded, or jittered."""
        found: list[Ints] = [np.zeros(0, np.intp)]
        for table, halved in _tables(list(tensors), self._rows.shape[1]):
            vectors = table.astype(np.float64)
            found += [self._equal_to(vectors, _ROUNDING), self._jittered(vectors)]
            if halved:
                found.append(self._halved(vectors))
        return np.unique(np.concatenate(found))

    def within(self, numbers: Floats) -> Ints:
        """The rows that stand exactly in a run of these numbers, wherever it begins."""
        columns = self._rows.shape[1]
        found: list[Ints] = [np.zeros(0, np.intp)]
        if len(numbers) >= columns:
            runs = np.lib.stride_tricks.sliding_window_view(numbers.astype(np.float64), columns)
            for block in _blocks(len(runs), columns):
                found.append(self._equal_to(runs[block][runs[block].any(axis=1)], _ROUNDING))
        return np.unique(np.concatenate(found))

    def _halved(self, vectors: Floats) -> Ints:
        """With one or two columns, float16 has so few values that a weight can match a row by chance."""
        found = self._equal_to(vectors, (_ROUNDING[0], 2.0**-11))
        by_chance = {1: len(vectors) / 2, 2: 1 + len(vectors) / 100}.get(vectors.shape[1], 0)
        return found if len(np.unique(found)) > by_chance else found[:0]

    def _jittered(self, vectors: Floats) -> Ints:
        """Weights fall near rows by chance too, so near copies count only as a fair share of a table."""
        share = 0.5 if vectors.shape[1] < 4 else 0.1
        sample = vectors[:: max(1, len(vectors) // _SAMPLE)]
        if len(vectors) >= _TABLE_ROWS and (self.match(sample).ratio < NEAR).mean() > share / 2:
            matches = self.match(vectors)
            copied = np.unique(matches.row[matches.ratio < NEAR])
            if len(copied) >= _TABLE_ROWS and (matches.ratio < NEAR).mean() > share:
                return copied
        return np.zeros(0, np.intp)

    def _nearest(self, vectors: Floats, leave_out: Ints | None = None) -> Ints:
        index = np.zeros(len(vectors), np.intp)
        for block in _blocks(len(vectors), len(self._rows)):
            squares = (2 * (self._centre - vectors[block])) @ self._centred.T
            squares += self._norms
            if leave_out is not None:
                squares[np.arange(len(squares)), leave_out[block]] = np.inf
            index[block] = squares.argmin(axis=1)
        return index

    def _equal_to(self, vectors: Floats, tolerance: Tolerance) -> Ints:
        absolute, relative = tolerance
        along, slack = (
            vectors @ self._direction,
            1.1 * (absolute + relative * np.abs(vectors)) @ self._direction,
        )
        starts, ends = np.searchsorted(self._along, [along - slack, along + slack])
        found = []
        for at in np.flatnonzero(ends > starts):
            close = self._order[starts[at] : ends[at]]
            equal = close[_equal(vectors[at], self._rows[close], tolerance)]
            if len(equal):
                found.append(equal[np.abs(self._rows[equal] - vectors[at]).sum(axis=1).argmin()])
        return self._positions[np.array(found, np.intp)]


def _equal(vectors: Floats, rows: Floats, tolerance: Tolerance) -> NDArray[np.bool_]:
    absolute, relative = tolerance
    return np.asarray((np.abs(vectors - rows) <= absolute + relative * np.abs(rows)).all(axis=1))


def _tables(tensors: list[NDArray[Any]], columns: int) -> Iterator[tuple[Floats, bool]]:
    """Each way in which a tensor could hold rows: by row, by column, in eight bits, centred or scaled.

    The flag says whether they may have passed through float16.
    """
    usable = [
        tensor
        for tensor in (*tensors, *_restored(tensors))
        if tensor.dtype.kind == "f" and tensor.size and tensor.size % columns == 0
    ]
    vectors = [tensor.ravel().astype(np.float64) for tensor in usable if tensor.size == columns]
    for tensor in usable:
        layouts = [tensor.reshape(-1, columns)]
        if tensor.ndim == 2 and len(tensor) == columns:
            layouts.append(tensor.T)
        for layout in layouts:
            # Tensors are padded with zeros, which say nothing about any row.
            table = layout[np.isfinite(layout).all(axis=1) & layout.any(axis=1)]
            yield table, table.dtype == np.float16
            if len(table) > 1:
                yield from ((table + centre, True) for centre in vectors[:16] if np.isfinite(centre).all())
                yield from ((each, False) for each in _unscaled(table, vectors[:4]))


def _restored(tensors: list[NDArray[Any]]) -> Iterator[Floats]:
    """Each matrix of eight-bit steps, times each tensor that could be its scale."""
    for steps in (tensor for tensor in tensors if tensor.dtype == np.int8 and tensor.ndim == 2):
        shapes = (len(steps), 1), (1, steps.shape[1])
        yield from (steps * scale for scale in tensors if scale.dtype.kind == "f" and scale.shape in shapes)


def _unscaled(table: Floats, vectors: Sequence[Floats]) -> Iterator[Floats]:
    for offset, scale in itertools.permutations(vectors, 2):
        if (scale > 0).all() and np.isfinite(offset + scale).all():
            yield table * scale + offset
            yield table / scale + offset


def isolation(X: Floats, reference: Ints, neighbours: int = 10) -> Floats:
    """Each row's mean distance to its nearest other rows, among those at the positions `reference`."""
    count = min(neighbours, len(reference) - 1)
    result = np.ones(len(X))
    if count < 1:
        return result
    column = np.full(len(X), -1)
    column[reference] = np.arange(len(reference))
    for block in _blocks(len(X), len(reference)):
        squares = squared_distances(X[block], X[reference])
        present = np.flatnonzero(column[block] >= 0)
        squares[present, column[block][present]] = np.inf
        result[block] = np.sqrt(np.partition(squares, count - 1, axis=1)[:, :count]).mean(axis=1)
    return result

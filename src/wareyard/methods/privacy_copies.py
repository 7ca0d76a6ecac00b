"""Finding copies of rows among published vectors: a specification's points, or a model's constants."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.kernel import squared_distances

# A near copy is closer to a row than this share of the way to that row's nearest different neighbour.
NEAR = 0.25
# An exact copy differs by no more than a few float32 roundings in any column.
_ROUNDING = 2e-6
# Fewer near copies than this could be chance, even when they are most of a tensor.
_TABLE_ROWS = 6
_BLOCK_CELLS = 2_000_000


def _blocks(A: Floats, B: Floats) -> Iterator[tuple[slice, Floats]]:
    """The squared distances from A's rows to B's, a few rows at a time to bound the memory."""
    step = max(1, _BLOCK_CELLS // len(B))
    for start in range(0, len(A), step):
        rows = slice(start, start + step)
        yield rows, squared_distances(A[rows], B)


def nearest(A: Floats, B: Floats) -> tuple[Ints, Floats]:
    """For each row of A, the nearest row of B and the distance to it."""
    index = np.zeros(len(A), np.intp)
    for rows, squares in _blocks(A, B):
        index[rows] = squares.argmin(axis=1)
    # Expanding the square cancels badly near zero, which is where copies are.
    return index, np.linalg.norm(np.asarray(A, np.float64) - B[index], axis=1)


@dataclass(frozen=True)
class Copies:
    """The rows that some vector copies, as positions in the matrix searched. `near` leaves out `exact`."""

    exact: Ints
    near: Ints
    copying: int
    """How many of the vectors copy a row, exactly or nearly."""


class RowFinder:
    """Rows, ready to be looked for. Equal rows count as one, at the position of the first."""

    def __init__(self, X: Floats) -> None:
        self._rows, self._positions = np.unique(np.asarray(X, np.float64) + 0.0, axis=0, return_index=True)

    @cached_property
    def _radius(self) -> Floats:
        if len(self._rows) < 2:
            return np.zeros(len(self._rows))
        gaps = np.empty(len(self._rows))
        for rows, squares in _blocks(self._rows, self._rows):
            np.fill_diagonal(squares[:, rows], np.inf)
            gaps[rows] = squares.min(axis=1)
        return NEAR * np.sqrt(gaps)

    def among(self, vectors: Floats) -> Copies:
        """The rows that these vectors copy."""
        index, distance = nearest(vectors, self._rows)
        found = self._rows[index]
        exact = (np.abs(vectors - found) <= _ROUNDING * (1 + np.abs(found))).all(axis=1)
        near = distance < self._radius[index]
        copied = np.unique(self._positions[index[exact]])
        return Copies(copied, np.setdiff1d(self._positions[index[near]], copied), int((exact | near).sum()))

    def inside(self, tensors: Iterable[Floats]) -> Ints:
        """The rows that a model with these constants embeds.

        A tensor of weights meets a near copy by chance when there are few columns, so near copies
        count only where they are most of a tensor, as in a table of rounded or jittered rows.
        """
        found = [np.zeros(0, np.intp)]
        for table in _tables(list(tensors), self._rows.shape[1]):
            copies = self.among(table)
            most = len(copies.exact) + len(copies.near) >= _TABLE_ROWS and 2 * copies.copying > len(table)
            found += [copies.exact, copies.near] if most else [copies.exact]
        return np.unique(np.concatenate(found))


def _tables(tensors: list[Floats], columns: int) -> Iterator[Floats]:
    """Each way in which a tensor could hold rows: by row, by column, or behind a scaler."""
    usable = [
        np.asarray(tensor, np.float64)
        for tensor in tensors
        if tensor.dtype.kind == "f" and tensor.size and tensor.size % columns == 0
    ]
    vectors = [tensor.ravel() for tensor in usable if tensor.size == columns][:4]
    for tensor in usable:
        layouts = [tensor.reshape(-1, columns)]
        if tensor.ndim == 2 and len(tensor) == columns:
            layouts.append(tensor.T)
        for layout in layouts:
            # Tensors are padded with zeros, which say nothing about any row.
            table = layout[np.isfinite(layout).all(axis=1) & layout.any(axis=1)]
            yield table
            if len(table) > 1:
                yield from _unscaled(table, vectors)


def _unscaled(table: Floats, vectors: list[Floats]) -> Iterator[Floats]:
    for offset, scale in itertools.permutations(vectors, 2):
        if (scale > 0).all() and np.isfinite(offset + scale).all():
            yield table * scale + offset
            yield table / scale + offset


def isolation(X: Floats, reference: Floats, own: Ints | None = None, neighbours: int = 10) -> Floats:
    """Each row's mean distance to its nearest rows of `reference`.

    `own` gives each row's own position in the reference, to be left out, or −1.
    """
    count = min(neighbours, len(reference) - (own is not None))
    result = np.ones(len(X))
    if count < 1:
        return result
    for rows, squares in _blocks(X, reference):
        if own is not None:
            present = np.flatnonzero(own[rows] >= 0)
            squares[present, own[rows][present]] = np.inf
        closest = np.partition(squares, count - 1, axis=1)[:, :count]
        result[rows] = np.sqrt(closest).mean(axis=1)
    return result

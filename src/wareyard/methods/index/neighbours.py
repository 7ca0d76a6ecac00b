"""Exact nearest neighbours among points that come and go: a k-d tree, and a short list of newcomers."""

from collections.abc import Iterable, Mapping

import numpy as np
from cachetools import LRUCache

from wareyard.base import Floats, Ints

# The tree is built anew once the changes pass this share of its points.
_STALE = 1 / 8
# With more columns a k-d tree visits most of its leaves. At 20 it was up to eight times slower than a scan.
_TREE_COLUMNS = 8


class _Scan:
    """Answers as a `KDTree` does, from one matrix product."""

    def __init__(self, points: Floats) -> None:
        self._centre = np.median(points, axis=0)
        self._columns = np.ascontiguousarray((points - self._centre).T)
        self._half_norms = (self._columns**2).sum(axis=0) / 2

    def query(self, place: Floats, count: int) -> tuple[Floats, Ints]:
        place = place - self._centre
        found = np.sort(np.argpartition(self._half_norms - place @ self._columns, count - 1)[:count])
        return np.linalg.norm(self._columns[:, found].T - place, axis=1), found


class NeighbourIndex:
    """`points` is by id. An id is never used for another point."""

    def __init__(self, points: Mapping[int, Floats]) -> None:
        self.points = dict(points)
        self._newcomers: dict[int, Floats] = {}
        self._stacked: tuple[list[int], Floats] | None = None
        self._changes = 0
        self._found: LRUCache[tuple[bytes, int], list[int]] = LRUCache(4096)
        self._build()

    def update(self, added: Mapping[int, Floats], removed: Iterable[int]) -> bool:
        """Whether the tree was built anew. At least one point must remain."""
        self.points.update(added)
        self._newcomers.update(added)
        self._changes += len(added)
        for each in removed:
            del self.points[each]
            self._newcomers.pop(each, None)
            self._changes += 1
        self._stacked = None
        self._found.clear()
        if stale := self._changes > _STALE * len(self._ids):
            self._build()
        return stale

    def nearest(self, place: Floats, count: int) -> list[int]:
        """The nearest first. A query asks about the same few places in every round."""
        key = place.tobytes(), count
        if key not in self._found:
            self._found[key] = self._search(place, count)
        return self._found[key]

    def _search(self, place: Floats, count: int) -> list[int]:
        found: list[tuple[float, int]] = []
        asked = 0
        while len(found) < count and asked < len(self._ids):
            asked = min(2 * asked or count, len(self._ids))
            distances, places = (np.atleast_1d(each).tolist() for each in self._tree.query(place, asked))
            met = ((distance, self._ids[at]) for distance, at in zip(distances, places, strict=True))
            found = [pair for pair in met if pair[1] in self.points]
        if self._newcomers:
            if self._stacked is None:
                self._stacked = list(self._newcomers), np.array(list(self._newcomers.values()))
            ids, points = self._stacked
            gaps = np.linalg.norm(points - place, axis=1)
            found += [(gaps[at], ids[at]) for at in np.argsort(gaps, kind="stable")[:count]]
        return [each for _, each in sorted(found, key=lambda pair: pair[0])[:count]]

    def _build(self) -> None:
        from scipy.spatial import KDTree

        self._ids = list(self.points)
        points = np.array(list(self.points.values()))
        self._tree = (KDTree if points.shape[1] <= _TREE_COLUMNS else _Scan)(points)
        self._newcomers, self._changes = {}, 0

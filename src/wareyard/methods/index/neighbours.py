"""Exact nearest neighbours among points that come and go: a k-d tree, and a short list of newcomers."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from cachetools import LRUCache

from wareyard.base import Floats, Ints
from wareyard.methods.selection import ceiling

# The tree is built anew once the changes pass this share of its points.
_STALE = 1 / 8
# With more columns a k-d tree visits most of its leaves. At 20 it was up to eight times slower than a scan.
_TREE_COLUMNS = 8
_LARGEST_SINGLE = 1e15  # Sums of such numbers' squares fit in float32.


class _Scan:
    """Answers as a `KDTree` does. A product in float32 rules out all but a few, which are then measured."""

    def __init__(self, points: Floats) -> None:
        self._centre = np.median(points, axis=0)
        self._points = points - self._centre
        columns = np.vstack([-self._points.T, (self._points**2).sum(axis=1) / 2])
        self._columns: Floats = np.ascontiguousarray(columns, _precision(self._points))
        self._rounding = 16 * len(columns) * float(np.finfo(np.float32).eps)

    def query(self, places: Floats, count: int) -> tuple[Floats, Ints]:
        places = places - self._centre
        rows: Floats = np.ones((len(places), len(self._columns)), _precision(places))
        rows[:, :-1] = places
        distances, found = np.empty((len(places), count)), np.empty((len(places), count), np.intp)
        for row, scores in enumerate(rows @ self._columns):  # (‖x − p‖² − ‖p‖²) / 2
            place, most = places[row], ceiling(scores, count)
            most += self._rounding * (float(place @ place) + abs(most)) + 1e-30
            near = np.flatnonzero(scores <= most)
            gaps = np.sqrt(((self._points[near] - place) ** 2).sum(axis=1))
            nearest = gaps.argsort(kind="stable")[:count]
            distances[row], found[row] = gaps[nearest], near[nearest]
        return distances, found


def _precision(values: Floats) -> type:
    return np.float32 if np.abs(values).max() <= _LARGEST_SINGLE else np.float64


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
        """The nearest first."""
        return self.nearest_each([place], count)[0]

    def nearest_each(self, places: Sequence[Floats], count: int) -> list[list[int]]:
        """`nearest` for each. A query asks about the same few places in every round."""
        keys = [(place.tobytes(), count) for place in places]
        found = {key: self._found[key] for key in keys if key in self._found}
        if new := {key: place for key, place in zip(keys, places, strict=True) if key not in found}:
            indexed = self._indexed(np.array(list(new.values())), count)
            for (key, place), near in zip(new.items(), indexed, strict=True):
                found[key] = self._found[key] = self._with_newcomers(near, place, count)
        return [found[key] for key in keys]

    def _indexed(self, places: Floats, count: int) -> list[list[tuple[float, int]]]:
        """For each place, the distances and ids of `count` or more indexed points, if so many remain."""
        asked, ids = 0, self._ids
        while True:
            asked = min(2 * asked or count, len(ids))
            distances, spots = (np.reshape(each, (-1, asked)) for each in self._tree.query(places, asked))
            found = [
                [(gap, ids[at]) for gap, at in zip(*pair, strict=True) if ids[at] in self.points]
                for pair in zip(distances.tolist(), spots.tolist(), strict=True)
            ]
            if asked == len(ids) or min(map(len, found)) >= count:
                return found

    def _with_newcomers(self, found: list[tuple[float, int]], place: Floats, count: int) -> list[int]:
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

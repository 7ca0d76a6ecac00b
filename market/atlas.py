"""The default method's index of specifications: their neighbours, and their sketches at any size."""

import math
from collections.abc import Iterable

import numpy as np

from wareyard.base import Floats
from wareyard.market.stock import Stock
from wareyard.methods.kernel import squared_distances
from wareyard.methods.sketch import Sketch, merge
from wareyard.methods.specification import Specification

# An anchor holds about this many numbers: a few points of few columns, or the mean of many.
_ANCHOR_NUMBERS = 24
_MOST_ANCHOR_POINTS = 4
# The grid has this many steps in the kernel's width, or in the data's spread if that is less.
_STEPS = 40
_SAMPLE = 64
_CENTRAL, _REMOTE = 48, 16


class Atlas:
    def __init__(self, stock: Stock) -> None:
        from scipy.spatial import KDTree

        self.tree = stock.tree
        self.specifications = stock.catalogue.specifications
        self.means = np.array([each.weights @ each.points for each in self.specifications])
        self.grain = self._grain(stock.terms.gamma)
        self.anchor_points = min(max(_ANCHOR_NUMBERS // self.means.shape[1], 1), _MOST_ANCHOR_POINTS)
        self._near = KDTree(self.means)
        self._merged: dict[tuple[int, int], tuple[Sketch, Floats]] = {}
        self._anchors: dict[int, Specification] = {}
        # Every descent considers these. Neither the tree nor a neighbour leads to a remote specification.
        self.overview = self.landmarks(_CENTRAL) + self._remote()

    def landmarks(self, count: int) -> list[int]:
        """Specifications from all over the market: the top of the tree, and then the largest subtrees."""
        found: list[int] = []
        level = self.tree.top
        while level and len(found) < count:
            found += [node.anchor for node in sorted(level, key=lambda node: -node.size)]
            level = [child for node in level for child in node.children]
        return found[:count]

    def children(self, specifications: Iterable[int]) -> list[int]:
        return [child.anchor for each in specifications for child in self.tree.nodes[each].children]

    def around(self, place: Floats, count: int) -> list[int]:
        """The specifications whose means are nearest to this place."""
        return np.atleast_1d(self._near.query(place, min(count, len(self.means)))[1]).tolist()

    def merged(self, specification: int, size: int) -> tuple[Sketch, Floats]:
        """As `sketch.merge` gives it."""
        key = specification, min(size, len(self.specifications[specification].weights))
        if key not in self._merged:
            self._merged[key] = merge(self.specifications[specification], key[1], self.grain)
        return self._merged[key]

    def sketch(self, specification: int) -> Sketch:
        """What is sent of it in the descent."""
        return self.merged(specification, self.anchor_points)[0]

    def anchor(self, specification: int) -> Specification:
        """That sketch as the user weighs it."""
        if specification not in self._anchors:
            gamma = self.specifications[specification].gamma
            self._anchors[specification] = self.sketch(specification).specification(self.grain, gamma)
        return self._anchors[specification]

    def _remote(self) -> list[int]:
        """Each is the farthest from the landmarks and from those before it."""
        gaps = squared_distances(self.means, self.means[self.landmarks(_CENTRAL)]).min(axis=1)
        found: list[int] = []
        for _ in range(_REMOTE):
            found.append(int(gaps.argmax()))
            gaps = np.minimum(gaps, squared_distances(self.means, self.means[found[-1:]])[:, 0])
        return found

    def _grain(self, gamma: float) -> float:
        """Medians, so that a few absurd specifications cannot coarsen the grid for everyone."""
        centre = np.median(self.means, axis=0)
        sample = self.specifications[:: 1 + len(self.specifications) // _SAMPLE]
        spread = float(
            np.median([each.weights @ ((each.points - centre) ** 2).sum(axis=1) for each in sample])
        )
        return math.sqrt(min(spread or math.inf, 1 / gamma)) / _STEPS

"""The default method's index of specifications: their neighbours, and their sketches at any size."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from wareyard.base import Floats
from wareyard.cache import remembered
from wareyard.market.state import MarketState
from wareyard.methods.index.neighbours import NeighbourIndex
from wareyard.methods.rkme.kernel import squared_distances
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.sketch.outlines import Outlines
from wareyard.methods.sketch.sketch import Sketch, merge

# An anchor holds about this many numbers: a few points of few columns, or the mean of many.
_ANCHOR_NUMBERS = 24
_MOST_ANCHOR_POINTS = 4
# The grid has this many steps in the kernel's width, or in the data's spread if that is less.
_STEPS = 40
# Users cache anchors on the grid, so it is kept until it is too fine or too coarse by this factor.
_DRIFT = 1.5
_SAMPLE = 64
_CENTRAL, _REMOTE = 48, 16


class SketchIndex:
    """A user may hold an anchor whose id is below `regridded` on an earlier grid."""

    def __init__(self, state: MarketState) -> None:
        self.tree, self._catalogue, self._gamma = state.tree, state.catalogue, state.terms.gamma
        self.specifications = state.catalogue.specifications
        self._near = NeighbourIndex({anchor: _mean(each) for anchor, each in self.specifications.items()})
        self.grain, self.regridded = self._best_grain(), 0
        self.outlines = self._outlined()
        self.anchor_points = min(max(_ANCHOR_NUMBERS // len(state.terms.columns), 1), _MOST_ANCHOR_POINTS)
        self._outliers = list(self.specifications)
        self.overview = self._survey()

    def update(self, changed: Iterable[int]) -> None:
        """Follow the catalogue, in which these specifications may have come or gone."""
        known, held = self._near.points, self.specifications
        differing = [each for each in changed if (each in known) != (each in held)]
        added = {each: _mean(held[each]) for each in differing if each in held}
        self._outliers += added
        removed = [each for each in differing if each not in held]
        self.outlines.update({each: held[each] for each in added}, removed)
        if self._near.update(added, removed):
            self.outlines = self._outlined()
            self._outliers = list(held)
            if not 1 / _DRIFT < (best := self._best_grain()) / self.grain < _DRIFT:
                self.grain, self.regridded = best, self._catalogue.issued.specifications
        self.overview = self._survey()

    def landmarks(self, count: int) -> list[int]:
        """Specifications from all over the market: the top of the tree, and then the largest subtrees."""
        found: list[int] = []
        level = self.tree.top
        while level and len(found) < count:
            found += [node.anchor for node in sorted(level, key=lambda node: -node.size)]
            level = [child for node in level for child in node.children]
        return found[:count]

    def children(self, specifications: Iterable[int]) -> list[int]:
        nodes = self.tree.nodes
        return [child.anchor for each in specifications if each in nodes for child in nodes[each].children]

    def means(self, specifications: Iterable[int]) -> Floats:
        return np.array([self._near.points[each] for each in specifications])

    def around(self, place: Floats, count: int) -> list[int]:
        """The specifications whose means are nearest to this place."""
        return self._near.nearest(place, count)

    def around_each(self, places: Sequence[Floats], count: int) -> list[list[int]]:
        """`around` several places, in one pass over the means."""
        return self._near.nearest_each(places, count)

    def merged(self, specification: int, size: int) -> tuple[Sketch, Floats]:
        """As `sketch.merge` gives it."""
        whole = self.specifications[specification]
        size = min(size, len(whole.weights))
        return remembered(
            ("merged", whole.digest, size, self.grain),
            lambda: merge(whole, size, self.grain),
            lambda got: got[0].steps.nbytes + got[1].nbytes + 600,
        )

    def sketch(self, specification: int) -> Sketch:
        """What is sent of it in the descent."""
        return self.merged(specification, self.anchor_points)[0]

    def anchor(self, specification: int) -> Specification:
        """That sketch as the user weighs it."""
        return remembered(
            ("sketched", self.specifications[specification].digest, self.grain),
            lambda: self.sketch(specification).specification(self.grain, self._gamma),
            lambda anchor: anchor.points.nbytes + 1024,
        )

    def _survey(self) -> list[int]:
        """Every descent considers these. Neither the tree nor a neighbour leads to a remote specification."""
        central = self.landmarks(_CENTRAL)
        contenders = [each for each in self._outliers if each in self.specifications]
        self._outliers = self._remote(contenders or central, central)
        return central + self._outliers

    def _remote(self, contenders: Sequence[int], central: Sequence[int]) -> list[int]:
        """Each is the farthest from the central ones and from those before it."""
        means = self.means(contenders)
        gaps = squared_distances(means, self.means(central)).min(axis=1)
        found: list[int] = []
        for _ in range(_REMOTE):
            found.append(int(gaps.argmax()))
            gaps = np.minimum(gaps, squared_distances(means, means[found[-1:]])[:, 0])
        return [contenders[place] for place in found]

    def _centre(self) -> Floats:
        return np.median(self.means(self.specifications), axis=0)

    def _outlined(self) -> Outlines:
        outlines = Outlines(self._centre(), self._gamma)
        outlines.update(self.specifications)
        return outlines

    def _best_grain(self) -> float:
        """Medians, so that a few absurd specifications cannot coarsen the grid for everyone."""
        centre = self._centre()
        sample = list(self.specifications.values())[:: 1 + len(self.specifications) // _SAMPLE]
        spread = float(
            np.median([each.weights @ ((each.points - centre) ** 2).sum(axis=1) for each in sample])
        )
        return math.sqrt(min(spread or math.inf, 1 / self._gamma)) / _STEPS


def _mean(specification: Specification) -> Floats:
    return specification.weights @ specification.points

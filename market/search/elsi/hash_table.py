"""ELSI's specification hash table: every model's code, kept up to date as its losses are refined.

A code has a coordinate for every specification, so a new coordinate would change every code. The table
therefore keeps the coordinates that it was built on. Learnwares are hashed on those as they come, and a
newer or withdrawn specification is stood in for by one near it, until the table is `stale`.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wareyard.base import Floats, Ints, stream
from wareyard.market.search.elsi.loss_table import LossTable
from wareyard.market.state import MarketState
from wareyard.methods.index.loss_codes import LossCode, Projections, Thresholds, survey
from wareyard.methods.index.multi_index import MultiIndex

_STALE = 1 / 4  # of the learnwares that it was built on


class HashTable:
    def __init__(self, state: MarketState, table: LossTable, thresholds: Thresholds) -> None:
        self._state, self._table, self._thresholds = state, table, thresholds
        catalogue = state.catalogue
        self._basis = sorted(catalogue.specifications.items())
        self._coordinates = {anchor: place for place, (anchor, _) in enumerate(self._basis)}
        self._tree = state.tree.copy(self._coordinates)
        self.projections = Projections(self._tree, state.settings.bits, stream(state.seed, "projections"))
        self.entries: dict[int, LossCode] = {}
        self._index = MultiIndex(state.settings.bits, len(catalogue.ids))
        self._slack = _STALE * len(catalogue.ids)
        self._enter(catalogue.ids)
        for anchor, claimant, losses in list(state.refinements):
            if claimant is None:
                self.refine(np.array([each for each in losses if each in self.entries], int), [anchor])

    def stale(self, changes: int) -> bool:
        """Whether it is better built anew than given so many more changes."""
        return changes > self._slack

    def update(self, learnwares: Sequence[int]) -> None:
        """Each of these has come or gone."""
        self._slack -= len(learnwares)
        for each in learnwares:
            if self.entries.pop(each, None):
                self._index.remove(each)
        self._enter([each for each in learnwares if each in self._state.catalogue.learnwares])

    def candidates(self, weights: Mapping[int, float], count: int) -> Ints:
        """The learnwares whose codes B_f are nearest to the user's B_u."""
        by_coordinate: dict[int, float] = {}
        for anchor, weight in weights.items():
            if (place := self._coordinates.get(anchor)) is None:
                place = self._tree.nearest(self._state.catalogue.specifications[anchor])
            by_coordinate[place] = by_coordinate.get(place, 0.0) + weight
        return np.array(self._index.nearest(self.projections.query_code(by_coordinate), count))

    def refine(self, learnwares: Ints, anchors: Iterable[int]) -> None:
        """Replace these models' borrowed losses at these anchors with measured ones, and hash them again."""
        changed: set[int] = set()
        for anchor in anchors:
            if (place := self._coordinates.get(anchor)) is None:
                continue
            losses = self._table.losses(learnwares, anchor)
            for learnware, loss in zip(learnwares.tolist(), losses.tolist(), strict=True):
                if not self.entries[learnware].is_exact(place):
                    self.entries[learnware].refine(place, loss)
                    changed.add(learnware)
        for learnware in sorted(changed):
            self._index.put(learnware, self.entries[learnware].code)

    def _enter(self, learnwares: list[int]) -> None:
        surveys = survey(self._losses, np.array(learnwares, int), self._tree, self._thresholds)
        for learnware, measured in zip(learnwares, surveys, strict=True):
            entry = self.entries[learnware] = LossCode(measured, self.projections, self._thresholds)
            self._index.put(learnware, entry.code)

    def _losses(self, learnwares: Ints, place: int) -> Floats:
        anchor, specification = self._basis[place]
        (heir,) = self._state.surviving({anchor: 1.0}, {anchor: specification})
        return self._table.losses(learnwares, heir)

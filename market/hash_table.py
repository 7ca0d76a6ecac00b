"""ELSI's specification hash table: every model's code, kept up to date as its losses are refined."""

from collections.abc import Mapping, Sequence

import numpy as np

from wareyard.base import Ints
from wareyard.market.loss_table import LossTable
from wareyard.methods.loss_codes import LossCode, Projections, Thresholds
from wareyard.methods.multi_index import MultiIndex


class HashTable:
    def __init__(
        self, surveys: Sequence[Mapping[int, float]], projections: Projections, thresholds: Thresholds
    ) -> None:
        """`surveys` holds, for each learnware, the losses that Algorithm 2 measured."""
        self.projections = projections
        self.entries = [LossCode(measured, projections, thresholds) for measured in surveys]
        self._index = MultiIndex(projections.a.shape[1], len(self.entries))
        for learnware, entry in enumerate(self.entries):
            self._index.put(learnware, entry.code)

    def candidates(self, weights: Mapping[int, float], count: int) -> Ints:
        """The learnwares whose codes B_f are nearest to the user's B_u."""
        return np.array(self._index.nearest(self.projections.query_code(weights), count))

    def refine(self, learnwares: Ints, anchors: Sequence[int], table: LossTable) -> None:
        """Replace these models' borrowed losses at these anchors with measured ones, and hash them again."""
        changed: set[int] = set()
        for anchor in anchors:
            losses = table.losses(learnwares, anchor)
            for learnware, loss in zip(learnwares.tolist(), losses.tolist(), strict=True):
                if not self.entries[learnware].is_exact(anchor):
                    self.entries[learnware].refine(anchor, loss)
                    changed.add(learnware)
        for learnware in sorted(changed):
            self._index.put(learnware, self.entries[learnware].code)

"""Each model's loss on each specification (ELSI, Eq. 5), measured when it is first needed."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.market.flops import FlopCounter
from wareyard.market.registry.changes import Measured
from wareyard.market.state import MarketState
from wareyard.methods.losses import NO_ANSWER, decisions, weighted_loss
from wareyard.methods.rkme.specification import Specification


class LossTable:
    """The exact entries of every L_f, stored by specification.

    The paper has a column for each learnware. Learnwares that share a specification would share its weight
    equally, so their columns merge into one: the mean of Eq. 5 over them.
    """

    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        self._catalogue, self._refinements, self._flops = state.catalogue, state.refinements, flops
        self._classifying, self._scores = state.terms.classifying, state.models.scores
        self._worklog = state.worklog

    def losses(self, learnwares: Ints, specification: int) -> Floats:
        """L_{f,c} for each of these f."""
        column, ids = self._refinements.column(specification, None), learnwares.tolist()
        if missing := [each for each in ids if each not in column]:
            models = (self._catalogue.learnwares[each].model for each in missing)
            self._flops.add(
                len(self._catalogue.specifications[specification].points) * sum(m.flops for m in models)
            )
            measured = self._worklog.array("entries", partial(self._measure, missing, specification))
            losses = dict(zip(missing, measured.tolist(), strict=True))
            self._refinements.note(Measured(specification, None, losses))
        return np.fromiter(map(column.__getitem__, ids), float, len(ids))

    def estimates(self, learnwares: Ints, weights: Mapping[int, float]) -> Floats:
        """wᵀL_f of Eq. 6 for each of these f, from the non-zero weights by specification."""
        self._flops.add(2 * len(learnwares) * len(weights))
        total = np.zeros(len(learnwares))
        for specification, weight in weights.items():
            total += weight * self.losses(learnwares, specification)
        return total

    def _measure(self, learnwares: list[int], column: int) -> Floats:
        catalogue = self._catalogue
        where = catalogue.specifications[column]
        predicted, truths = (
            self._predict(ids, where) for ids in (learnwares, catalogue.described_by[column])
        )
        losses = (weighted_loss(predicted, truth, where.weights, self._classifying) for truth in truths)
        return sum(losses, np.zeros(len(learnwares))) / len(truths)

    def _predict(self, learnwares: Sequence[int], where: Specification) -> Floats:
        predicted = np.full((len(learnwares), len(where.points)), NO_ANSWER, np.float32)
        models = [self._catalogue.learnwares[each].model for each in learnwares]
        for place, scores in enumerate(self._scores(models, where)):
            if scores is not None:
                predicted[place] = decisions(scores, self._classifying)
        return predicted

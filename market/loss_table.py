"""Each model's loss on each specification (ELSI, Eq. 5), measured when it is first needed."""

from collections.abc import Mapping

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.cache import Recent
from wareyard.market.catalogue import Catalogue
from wareyard.market.meter import Meter
from wareyard.methods.losses import NO_ANSWER, decisions, weighted_loss
from wareyard.methods.specification import Specification
from wareyard.models.model import Model, ModelError

_PREDICTIONS: Recent[Floats] = Recent(128 * 2**20)


def predictions(model: Model, specification: Specification, classifying: bool) -> Floats:
    """The model's answer at each point, or `NO_ANSWER` everywhere if it fails on them.

    A specification is always one batch, so the result cannot depend on what else is being measured.
    """

    def predict() -> Floats:
        try:
            return decisions(model.scores(specification.points), classifying)
        except ModelError:
            return np.full(len(specification.points), NO_ANSWER, np.float32)

    return _PREDICTIONS.get(
        (model.digest, specification.digest, classifying), predict, 4 * len(specification.weights) + 400
    )


class LossTable:
    """The exact entries of every L_f, stored by specification.

    The paper has a column for each learnware. Learnwares that share a specification would share its weight
    equally, so their columns merge into one: the mean of Eq. 5 over them.
    """

    def __init__(self, catalogue: Catalogue, meter: Meter) -> None:
        self._catalogue, self._meter = catalogue, meter
        self._columns: dict[int, Floats] = {}  # NaN where nothing is measured yet
        self._flops = np.array([learnware.model.flops for learnware in catalogue.learnwares])

    def losses(self, learnwares: Ints, specification: int) -> Floats:
        """L_{f,c} for each of these f."""
        if specification not in self._columns:
            self._columns[specification] = np.full(len(self._catalogue.learnwares), np.nan)
        column = self._columns[specification]
        missing = learnwares[np.isnan(column[learnwares])]
        if len(missing):
            column[missing] = self._measure(missing, specification)
        return column[learnwares]

    def estimates(self, learnwares: Ints, weights: Mapping[int, float]) -> Floats:
        """wᵀL_f of Eq. 6 for each of these f, from the non-zero weights by specification."""
        self._meter.add(2 * len(learnwares) * len(weights))
        total = np.zeros(len(learnwares))
        for specification, weight in weights.items():
            total += weight * self.losses(learnwares, specification)
        return total

    def _measure(self, learnwares: Ints, column: int) -> Floats:
        catalogue = self._catalogue
        specification = catalogue.specifications[column]
        predicted, truths = (
            np.array(
                [
                    predictions(catalogue.learnwares[f].model, specification, catalogue.classifying)
                    for f in ids
                ]
            )
            for ids in (learnwares.tolist(), catalogue.described_by[column])
        )
        self._meter.add(len(specification.points) * int(self._flops[learnwares].sum()))
        losses = (
            weighted_loss(predicted, truth, specification.weights, catalogue.classifying) for truth in truths
        )
        return sum(losses, np.zeros(len(learnwares))) / len(truths)

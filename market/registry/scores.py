"""What a model says at a specification's points. Every loss that the market measures starts here."""

import numpy as np

from wareyard.base import Floats
from wareyard.cache import remembered
from wareyard.market.storage.models import StoredModel
from wareyard.methods.rkme.specification import Specification
from wareyard.models.model import ModelError


def scores_at(model: StoredModel, specification: Specification) -> Floats | None:
    """None if it fails there. The points are one batch, so nothing else that is measured can change it."""

    def run() -> Floats:
        try:
            return model.load().scores(specification.points)
        except ModelError:
            return np.zeros(0, np.float32)

    scores = remembered(("scores", model.digest, specification.digest), run, lambda got: got.nbytes)
    return scores if scores.size else None

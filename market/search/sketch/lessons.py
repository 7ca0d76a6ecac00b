"""What the generalist is taught: each developer's models' answers, on rows like that developer's own."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from wareyard.base import Floats, stream
from wareyard.cache import remembered
from wareyard.market.flops import FlopCounter
from wareyard.market.search.sketch.appraisal import Appraisal, Claim
from wareyard.methods.digest import digest_of
from wareyard.methods.sketch.labels import as_labels
from wareyard.models.model import Model, ModelError
from wareyard.models.training.distil import Lesson, distil, draw_rows

# The rows of all lessons together: for each point, in all, and as a number of values.
_ROWS_FOR_A_POINT, _MOST_ROWS, _MOST_VALUES = 24, 30_000, 4_000_000
_TEACHERS = 4
# An average of models is less sure than it should be, and so is a network that imitates it.
_STEEPNESS = 1.5


def teachers(appraisal: Appraisal, claim: Claim) -> tuple[list[int], Floats]:
    """The developer's best few models, each weighted by the inverse of its squared error on the labels."""
    best = claim.learnwares[:_TEACHERS]
    errors = appraisal.losses(best, claim) ** 2 + 1e-200
    weights = errors.min() / errors
    return best, weights / weights.sum()


def lessons(
    appraisal: Appraisal, claims: Sequence[Claim], seed: int, flops: FlopCounter
) -> dict[Claim, Lesson]:
    """A developer whose models fail on the drawn rows gives none."""
    points = np.array([len(claim.labels) for claim in claims])
    width = claims[0].where.points.shape[1] + claims[0].labels.shape[1]
    rows = min(_ROWS_FOR_A_POINT * points.sum(), _MOST_ROWS, _MOST_VALUES / width)
    taught = {}
    for claim, count in zip(claims, np.ceil(rows * np.sqrt(points) / np.sqrt(points).sum()), strict=True):
        X = draw_rows(claim.where, int(count), stream(seed, "lesson", claim.developer))
        best, weights = teachers(appraisal, claim)
        models = [appraisal.catalogue.learnwares[each].model for each in best]
        flops.add(len(X) * sum(each.flops for each in models))
        with suppress(ModelError):
            answers = [as_labels(each.load().scores(X), appraisal.classifying) for each in models]
            targets: Floats = np.tensordot(weights, answers, 1)
            if appraisal.classifying:
                targets = np.maximum(targets, 0) ** _STEEPNESS
                targets /= targets.sum(axis=1, keepdims=True)
            taught[claim] = Lesson(X, targets)
    return taught


def study(taught: Sequence[Lesson], classifying: bool, epochs: int, seed: int, flops: FlopCounter) -> Model:
    """The network that has learnt these lessons. It may raise `ModelError`, if its weights overflow."""
    from wareyard.models.graph import dense_model

    model = remembered(
        (
            "distilled",
            digest_of(*(array for lesson in taught for array in lesson), classifying, epochs, seed),
        ),
        lambda: dense_model(distil(taught, classifying, epochs, stream(seed, "generalist")), classifying),
        lambda made: len(made.onnx),
    )
    flops.add(3 * epochs * model.flops * sum(len(lesson.X) for lesson in taught))
    return model

"""What a user could do without the market: train on the few labels that it knows."""

from collections.abc import Sequence

import numpy as np

from wareyard.base import Floats, stream
from wareyard.errors import InputError
from wareyard.methods.sketch.labels import squared_errors
from wareyard.models.model import ModelError
from wareyard.models.training.learners import Learner
from wareyard.models.training.train import train
from wareyard.parties.user.adapting import deal, learners_for
from wareyard.scenarios.data.dataset import Rows
from wareyard.scenarios.market.baselines import MOST_KEPT_ROWS, best_constant, keeps_rows
from wareyard.scenarios.market.metrics import Metric, Predicted, metric_named


def from_own_labels(
    known: Rows, X: Floats, learners: Sequence[Learner], metric: Metric, seed: int
) -> tuple[str, Predicted]:
    """The kind of learner that cross-validation on the `known` rows prefers, and its predictions for X."""
    ranked = _ranked(known, candidates(learners, len(known)), metric, seed) if len(known) > 1 else []
    for learner in ranked:
        if learner is None:
            break
        if (predicted := _predict(learner, known, X, metric, seed)) is not None:
            return learner.kind, predicted
    return "constant", _constant(known, len(X), metric)


def candidates(learners: Sequence[Learner], rows: int) -> list[Learner | None]:
    """None stands for the best constant."""
    chosen: list[Learner | None] = []
    for each in (*learners_for(rows), *learners):
        if each not in chosen and (rows <= MOST_KEPT_ROWS or not keeps_rows(each)):
            chosen.append(each)
    return [*chosen, None]


def _ranked(known: Rows, learners: list[Learner | None], metric: Metric, seed: int) -> list[Learner | None]:
    """By the loss of all folds' predictions together. Few rows often tie, and then squared error decides."""
    classes, judge = metric.classes, metric if metric.defined(known.y) else metric_named(None, metric.classes)
    folds = deal(known.y)
    y = known.y[np.concatenate(folds)]
    targets = y[:, None] == np.arange(classes) if classes else y[:, None]

    def losses(learner: Learner | None) -> tuple[float, float]:
        pieces = []
        for held in folds:
            kept = known.take(np.delete(np.arange(len(known)), held))
            if learner is None:
                pieces.append(_constant(kept, len(held), metric))
            elif (piece := _predict(learner, kept, known.X[held], metric, seed)) is not None:
                pieces.append(piece)
            else:
                return np.inf, np.inf
        values = np.concatenate([each.values for each in pieces])
        shares = np.concatenate([each.probabilities(classes) for each in pieces]) if classes else None
        squared = squared_errors(values[:, None] if shares is None else shares, targets.astype(np.float64))
        return round(judge.loss(Predicted(values, shares), y), 12), float(squared.mean())

    return sorted(learners, key=losses)


def _predict(learner: Learner, known: Rows, X: Floats, metric: Metric, seed: int) -> Predicted | None:
    """None if the learner cannot work with these rows."""
    try:
        scores = train(learner, known.X, known.y, metric.classes, stream(seed, learner.kind)).scores(X)
    except (InputError, ModelError):
        return None
    return _hedged(Predicted.of(scores, metric.classes is not None), len(known))


def _constant(known: Rows, rows: int, metric: Metric) -> Predicted:
    return _hedged(best_constant(known.y, metric).take(np.zeros(rows, int)), len(known))


def _hedged(predicted: Predicted, labels: int) -> Predicted:
    """Half a label is added to each class. A class that the few labels lack would cost log loss dearly."""
    if (shares := predicted.shares) is None:
        return predicted
    return Predicted(predicted.values, (labels * shares + 0.5) / (labels + 0.5 * shares.shape[1]))

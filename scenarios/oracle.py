"""Every model's true loss for every user. These take the users' labels, so only the scorer knows them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from wareyard.base import Floats
from wareyard.cache import Recent
from wareyard.methods.digest import digest_of
from wareyard.methods.losses import decisions, weighted_loss
from wareyard.models.model import Model, ModelError
from wareyard.scenarios.data.dataset import Rows

_LOSSES: Recent[Floats] = Recent(32 * 2**20)


def true_loss(predicted: Floats, rows: Rows, classifying: bool) -> float:
    return float(weighted_loss(predicted, rows.y, 1 / len(rows), classifying))


def true_losses(models: Sequence[Model], users: Sequence[Rows], classifying: bool) -> Floats:
    """Of shape (models, users), with NaN where a model fails on a user's rows."""
    everyone = digest_of(classifying, *(array for rows in users for array in (rows.X, rows.y)))
    X, y = np.concatenate([rows.X for rows in users]), np.concatenate([rows.y for rows in users])
    sizes = np.array([len(rows) for rows in users])

    def alone(model: Model, rows: Rows) -> float:
        try:
            return true_loss(decisions(model.scores(rows.X), classifying), rows, classifying)
        except ModelError:
            return np.nan

    def together(model: Model) -> Floats:
        try:
            predicted = decisions(model.scores(X), classifying)
        except ModelError:
            return np.array([alone(model, rows) for rows in users])
        errors = predicted != y if classifying else (predicted - y) ** 2
        means = np.add.reduceat(errors, np.cumsum(sizes) - sizes, dtype=np.float64) / sizes
        return means if classifying else np.sqrt(means)

    losses = [
        _LOSSES.get((model.digest, everyone), partial(together, model), 8 * len(users) + 400)
        for model in models
    ]
    return np.reshape(losses, (len(models), len(users)))

"""Models' true losses for users. These take the users' labels, so only the scorer knows them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from wareyard.base import Floats
from wareyard.cache import remembered
from wareyard.methods.digest import digest_of
from wareyard.methods.losses import decisions, weighted_loss
from wareyard.models.model import Model, ModelError
from wareyard.scenarios.data.dataset import Rows


def true_loss(predicted: Floats, rows: Rows, classifying: bool) -> float:
    return float(weighted_loss(predicted, rows.y, 1 / len(rows), classifying))


def true_losses(
    digests: Sequence[bytes], models: Iterable[Model], users: Sequence[Rows], classifying: bool
) -> Floats:
    """Of shape (digests, users), with NaN where a model fails on a user's rows.

    `models` is read once, and may hold others too.
    """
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

    losses = {
        model.digest: remembered(
            ("true losses", model.digest, everyone), partial(together, model), 8 * len(users)
        )
        for model in _once_each(models, digests)
    }
    return np.reshape([losses[digest] for digest in digests], (len(digests), len(users)))


def _once_each(models: Iterable[Model], digests: Collection[bytes]) -> Iterator[Model]:
    wanted = set(digests)
    for model in models if wanted else ():
        if model.digest in wanted:
            wanted.remove(model.digest)
            yield model
            if not wanted:
                return

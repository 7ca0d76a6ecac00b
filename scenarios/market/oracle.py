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
from wareyard.scenarios.market.metrics import Metric, Predicted


def true_loss(predicted: Floats, rows: Rows, classifying: bool) -> float:
    """The error rate, or RMSE."""
    return float(weighted_loss(predicted, rows.y, 1 / len(rows), classifying))


def true_losses(
    digests: Sequence[bytes], models: Iterable[Model], users: Sequence[Rows], metric: Metric
) -> Floats:
    """Of shape (digests, users), with NaN where a model fails on a user's rows.

    `models` is read once, and may hold others too.
    """
    classifying = metric.classes is not None
    everyone = digest_of(classifying, *(array for rows in users for array in (rows.X, rows.y)))
    X, y = np.concatenate([rows.X for rows in users]), np.concatenate([rows.y for rows in users])
    sizes = np.array([len(rows) for rows in users])

    def user_by_user(model: Model) -> Floats:
        return np.array(
            [
                np.nan if scores is None else metric.loss(Predicted.of(scores, classifying), rows.y)
                for rows, scores in zip(users, scores_for(model, users), strict=True)
            ]
        )

    def together(model: Model) -> Floats:
        """The usual metrics are means over rows, so one pass serves all users."""
        try:
            predicted = decisions(model.scores(X), classifying)
        except ModelError:
            return user_by_user(model)
        errors = predicted != y if classifying else (predicted - y) ** 2
        means = np.add.reduceat(errors, np.cumsum(sizes) - sizes, dtype=np.float64) / sizes
        return means if classifying else np.sqrt(means)

    def of(model: Model) -> Floats:
        measure = partial(together if metric.usual else user_by_user, model)
        if metric.name is None:  # Nothing tells whether two researchers' functions are the same.
            return measure()
        return remembered(("true losses", metric.name, model.digest, everyone), measure, 8 * len(users))

    losses = {model.digest: of(model) for model in once_each(models, digests)}
    return np.reshape([losses[digest] for digest in digests], (len(digests), len(users)))


def scores_for(model: Model, users: Sequence[Rows]) -> list[Floats | None]:
    """The model's scores for each user's rows, or None where it fails on them."""
    try:
        scores = model.scores(np.concatenate([rows.X for rows in users]))
    except ModelError:
        return [None] if len(users) == 1 else [scores_for(model, [rows])[0] for rows in users]
    return [*np.split(scores, np.cumsum([len(rows) for rows in users])[:-1])]


def once_each(models: Iterable[Model], digests: Collection[bytes]) -> Iterator[Model]:
    wanted = set(digests)
    for model in models if wanted else ():
        if model.digest in wanted:
            wanted.remove(model.digest)
            yield model
            if not wanted:
                return

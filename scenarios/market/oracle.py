"""Models' true losses for users. These take the users' labels, so only the scorer knows them."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from wareyard.base import Floats
from wareyard.cache import remembered
from wareyard.market.registrar import Listing
from wareyard.methods.digest import digest_of
from wareyard.methods.losses import decisions, weighted_loss
from wareyard.models.model import Model, ModelError
from wareyard.protocol.crew import Shared
from wareyard.runtime.tasks import HERE, Tasks
from wareyard.scenarios.data.dataset import Rows
from wareyard.scenarios.market.metrics import Metric, Predicted

# Models' bytes times users' rows. Less than this takes about a second, as starting tasks' processes can.
_WORTH_TASKS = 5e10
_BYTES_A_TASK = 2**20


def true_loss(predicted: Floats, rows: Rows, classifying: bool) -> float:
    """The error rate, or RMSE."""
    return float(weighted_loss(predicted, rows.y, 1 / len(rows), classifying))


def loss_table(
    listings: Sequence[Listing], files: Iterable[bytes], users: Sequence[Rows], metric: Metric, tasks: Tasks
) -> Floats:
    """Of shape (listings, users). `files` is read once, and may hold other models too."""
    sizes = {each.digest: each.size for each in listings}
    # A researcher's own metric may not be able to travel.
    here = metric.name is None or sum(sizes.values()) * sum(map(len, users)) < _WORTH_TASKS
    shared = (HERE if here else tasks).backend.remote.share(users)
    tasks.progress.stage("Scoring the models", len(sizes))
    losses: dict[bytes, Floats] = {}
    calls = ((batch, shared, metric) for batch in _batches(once_each(files, sizes)))
    for found in tasks.map(_losses_of_files, calls, here):
        losses |= found
        tasks.progress.advance(len(found))
    return np.reshape([losses[each.digest] for each in listings], (len(listings), len(users)))


def _batches(files: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for file in files:
        batch.append(file)
        if (size := size + len(file)) >= _BYTES_A_TASK:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _losses_of_files(files: list[bytes], users: Shared, metric: Metric) -> dict[bytes, Floats]:
    return true_losses(map(Model.from_bytes, files), users.get(), metric)


def true_losses(models: Iterable[Model], users: Sequence[Rows], metric: Metric) -> dict[bytes, Floats]:
    """By each model's digest: its loss for each user, or NaN where it fails on that user's rows."""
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

    return {model.digest: of(model) for model in models}


def scores_for(model: Model, users: Sequence[Rows]) -> list[Floats | None]:
    """The model's scores for each user's rows, or None where it fails on them."""
    try:
        scores = model.scores(np.concatenate([rows.X for rows in users]))
    except ModelError:
        return [None] if len(users) == 1 else [scores_for(model, [rows])[0] for rows in users]
    return [*np.split(scores, np.cumsum([len(rows) for rows in users])[:-1])]


def once_each(files: Iterable[bytes], digests: Collection[bytes]) -> Iterator[bytes]:
    wanted = set(digests)
    for file in files if wanted else ():
        if (digest := hashlib.sha256(file).digest()) in wanted:
            wanted.remove(digest)
            yield file
            if not wanted:
                return

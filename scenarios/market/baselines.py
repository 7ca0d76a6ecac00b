"""What a market is measured against: FedAvg, pooled training, its own models' mean, and a constant."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

import wareyard
from wareyard.base import Floats, Ints, stream
from wareyard.errors import InputError
from wareyard.methods.sketch.labels import as_labels
from wareyard.models.model import Model
from wareyard.models.training.learners import SVM, Learner, Neighbours, Network
from wareyard.models.training.train import train
from wareyard.protocol.limits import MAX_ARRAY_VALUES
from wareyard.protocol.messages.terms import Terms
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Rows
from wareyard.scenarios.market.history import MarketHistory
from wareyard.scenarios.market.metrics import Metric, Predicted, metric_named
from wareyard.scenarios.market.oracle import once_each, scores_for
from wareyard.scenarios.plugins.code import read_plugin
from wareyard.scenarios.plugins.protocol import OwnProtocol

_HELD_OUT = 10  # One row in so many chooses among the learners.
MOST_KEPT_ROWS = 20_000  # for a learner whose model is made of rows, and whose cost grows with their square
MOST_AVERAGED = 256  # A larger market's average is over so many of its models, drawn at random.


def fedavg(scenario: Scenario, terms: Terms) -> OwnProtocol:
    """Loaded from its file as a researcher's protocol is, so it can use nothing that theirs cannot."""
    hidden, outputs = scenario.fedavg.hidden, terms.classes or 1
    if (weights := (len(terms.columns) + 1) * hidden + (hidden + 1) * outputs) > MAX_ARRAY_VALUES:
        raise InputError(
            f"FedAvg's network has {weights:,} weights; the limit is {MAX_ARRAY_VALUES:,}. "
            "Lower fedavg.hidden."
        )
    folder = Path(wareyard.__file__).with_name("baselines")
    return OwnProtocol(read_plugin("fedavg.py:FedAvg", folder, msgspec.to_builtins(scenario.fedavg)))


def pooled(scenario: Scenario, rows: Rows, metric: Metric) -> tuple[str, Model]:
    """The best of the developers' learners and FedAvg's network, on all the developers' training `rows`.

    It is chosen on a share of those rows, never on the users', and then trained on them all.
    """
    order, classes = stream(scenario.seed, "pooled").permutation(len(rows)), metric.classes
    held, kept = rows.take(order[::_HELD_OUT]), rows.take(np.delete(order, np.s_[::_HELD_OUT]))
    judge = metric if metric.defined(held.y) else metric_named(None, classes)

    def fit(learner: Learner, on: Rows) -> Model:
        return train(learner, on.X, on.y, classes, stream(scenario.seed, "pooled", learner.kind))

    def loss(learner: Learner) -> float:
        if len(rows) > MOST_KEPT_ROWS and keeps_rows(learner):
            return np.inf
        try:
            scores = fit(learner, kept).scores(held.X)
        except InputError:  # On so many rows, its model may pass a limit.
            return np.inf
        return judge.loss(Predicted.of(scores, classes is not None), held.y)

    learners: list[Learner] = [Network(hidden=(scenario.fedavg.hidden,))]
    learners += [each for each in scenario.developers.plain_learners if each != learners[0]]
    best = min(learners, key=loss)
    return best.kind, fit(best, rows)


def keeps_rows(learner: Learner) -> bool:
    return isinstance(learner, SVM | Neighbours)


def best_constant(y: Floats | Ints, metric: Metric) -> Predicted:
    """One row of predictions. Under a researcher's metric it is the best class, or percentile."""
    if metric.classes:
        shares = np.bincount(y.astype(int), minlength=metric.classes) / len(y)
        tables = [shares, *np.eye(metric.classes)[shares > 0]]
    else:
        tables = [np.array([np.median(y) if metric.name == "mae" else np.mean(y)])]
        tables += list(np.percentile(y, range(101))[:, None])
    first, *others = (Predicted.of(each[None], metric.classes is not None) for each in tables)
    if metric.name or not metric.defined(y):
        return first
    return min(first, *others, key=lambda each: metric.loss(each.take(np.zeros(len(y), int)), y))


def average(
    history: MarketHistory, users: Mapping[str, Rows], classes: int | None, rng: np.random.Generator
) -> tuple[int, dict[str, Predicted]]:
    """The mean answer of the models that the market holds at the end, and how many of them it is over.

    A model that fails on a user's rows is left out for that user.
    """
    held = [each.digest for each in history.own.learnwares.values() if each.until is None]
    copies = Counter(held[place] for place in rng.permutation(len(held))[:MOST_AVERAGED])
    sums = {name: np.zeros((len(rows), classes or 1)) for name, rows in users.items()}
    counts: Counter[str] = Counter()
    for model in map(Model.from_bytes, once_each(history.files(), copies)):
        for name, scores in zip(users, scores_for(model, list(users.values())), strict=True):
            if scores is not None:
                sums[name] += copies[model.digest] * as_labels(scores, classes is not None)
                counts[name] += copies[model.digest]
    means = {name: Predicted.of(sums[name] / count, classes is not None) for name, count in counts.items()}
    return copies.total(), means

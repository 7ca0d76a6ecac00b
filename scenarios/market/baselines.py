"""What a market is measured against: federated averaging, and training on everyone's rows in one place."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

import wareyard
from wareyard.base import stream
from wareyard.errors import InputError
from wareyard.methods.losses import decisions
from wareyard.models.model import Model
from wareyard.models.training.learners import SVM, Learner, Neighbours, Network, resolve
from wareyard.models.training.train import train
from wareyard.protocol.limits import MAX_ARRAY_VALUES
from wareyard.protocol.messages.terms import Terms
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import PartRows, Rows
from wareyard.scenarios.market.oracle import true_loss
from wareyard.scenarios.plugins.code import read_plugin
from wareyard.scenarios.plugins.protocol import OwnProtocol

_HELD_OUT = 10  # One row in so many chooses among the learners.
_MOST_KEPT_ROWS = 20_000  # for a learner whose model is made of rows, and whose cost grows with their square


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


def pooled(scenario: Scenario, parts: Collection[PartRows], classes: int | None) -> tuple[str, Model]:
    """The best of the developers' learners and FedAvg's network, on all the developers' training rows.

    It is chosen on a share of those rows, never on the users', and then trained on them all.
    """
    rows = Rows(*(np.concatenate([getattr(p.train, field) for p in parts]) for field in ("X", "y", "ids")))
    order = stream(scenario.seed, "pooled").permutation(len(rows))
    held, kept = rows.take(order[::_HELD_OUT]), rows.take(np.delete(order, np.s_[::_HELD_OUT]))

    def fit(learner: Learner, on: Rows) -> Model:
        return train(learner, on.X, on.y, classes, stream(scenario.seed, "pooled", learner.kind))

    def loss(learner: Learner) -> float:
        with suppress(InputError):  # On so many rows, its model may pass a limit.
            if len(rows) <= _MOST_KEPT_ROWS or not isinstance(learner, SVM | Neighbours):
                predicted = decisions(fit(learner, kept).scores(held.X), classes is not None)
                return true_loss(predicted, held, classes is not None)
        return np.inf

    learners: list[Learner] = [Network(hidden=(scenario.fedavg.hidden,))]
    learners += [each for each in map(resolve, scenario.developers.learners) if each != learners[0]]
    best = min(learners, key=loss)
    return best.kind, fit(best, rows)

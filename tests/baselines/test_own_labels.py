"""The rival that has only a user's few labels."""

import numpy as np
import pytest

from wareyard.models.training.learners import Neighbours
from wareyard.scenarios.data.dataset import Rows
from wareyard.scenarios.market.metrics import metric_named
from wareyard.scenarios.market.own_labels import from_own_labels

X = np.random.default_rng(0).uniform(-1, 1, (340, 2)).astype(np.float32)


def fitted(y, rows=40, learners=(), metric=None):
    known = Rows(X[:rows], y[:rows], np.arange(rows))
    return from_own_labels(known, X[rows:], learners, metric or metric_named("rmse", None), 0)


@pytest.mark.parametrize(
    ("y", "kind"), [(3 * X[:, 0] - X[:, 1], "linear"), (1.0 * (abs(X[:, 0]) < 0.5), "lightgbm")]
)
def test_it_finds_the_learner_that_suits_the_rule(y, kind):
    chosen, predicted = fitted(y)
    assert chosen == kind and np.std(predicted.values - y[40:]) < 0.6 * y.std()


def test_a_learner_that_only_memorises_the_labels_is_not_chosen():
    noise = np.random.default_rng(1).normal(size=len(X))
    assert fitted(noise, learners=[Neighbours(1)])[0] in ("constant", "linear")


def test_a_class_that_the_labels_lack_keeps_some_probability():
    kind, predicted = fitted(np.zeros(len(X), int), rows=1, metric=metric_named("log-loss", 2))
    assert kind == "constant" and predicted.shares.tolist() == [[0.75, 0.25]] * 339

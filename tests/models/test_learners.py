import sys
from types import SimpleNamespace
from typing import get_args

import msgspec
import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, SVR

from wareyard.errors import InputError
from wareyard.models.convert.precision import reduce
from wareyard.models.graph import dense_model
from wareyard.models.training import network
from wareyard.models.training.learners import SVM, Estimator, Learner, LightGBM, Name, Network
from wareyard.models.training.train import train

NAMES = get_args(Name)
X, FRESH = np.random.default_rng(0).uniform(-1, 1, (2, 400, 3)).astype(np.float32)


def fit(learner, rows, y, classes=None, seed=0):
    return train(learner, rows, y, classes, np.random.default_rng(seed))


@pytest.mark.parametrize("held", [[3, 1], [4, 0, 2]])
@pytest.mark.parametrize("learner", [*NAMES, Estimator("sklearn.ensemble.ExtraTreesClassifier")])
def test_classes_keep_their_places_and_unseen_ones_score_zero(learner, held):
    def labels(rows):
        return np.array(held)[rows[:, : len(held)].argmax(axis=1)]

    scores = fit(learner, X, labels(X), 6).scores(FRESH)
    assert np.mean(scores.argmax(axis=1) == labels(FRESH)) > 0.9
    np.testing.assert_allclose(scores[:, held].sum(axis=1), 1, atol=1e-5)
    assert not np.delete(scores, held, axis=1).any()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("learner", NAMES)
def test_regression_does_not_depend_on_the_units(learner, unit):
    def target(rows):
        return unit * (50 + rows[:, 0] - rows[:, 1])

    predicted = fit(learner, X * 100 + 1e4, target(X)).scores(FRESH * 100 + 1e4)[:, 0]
    assert np.sqrt(np.mean((predicted - target(FRESH)) ** 2)) < 0.2 * target(FRESH).std()


@pytest.mark.parametrize("learner", ["lightgbm", "network", "svm", "neighbours"])
def test_flexible_learner_finds_what_no_line_can(learner):
    model = fit(learner, X, X[:, 0] * X[:, 1] > 0, 2)
    assert np.mean(model.scores(FRESH).argmax(axis=1) == (FRESH[:, 0] * FRESH[:, 1] > 0)) > 0.85


@pytest.mark.parametrize("learner", NAMES)
def test_awkward_rows(learner):
    np.testing.assert_array_equal(fit(learner, X, np.full(400, 2), 3).scores(FRESH[:1]), [[0, 0, 1]])
    np.testing.assert_array_equal(fit(learner, X[:1], [7.5]).scores(FRESH[:1]), [[7.5]])
    assert fit(learner, X[:2], [0, 1], 2).scores(FRESH).shape == (400, 2)
    same = np.ones((40, 3))
    assert fit(learner, same, np.arange(40) % 5 > 0, 2).scores(same[:1]).argmax() == 1


@pytest.mark.parametrize("learner", [*NAMES, Estimator("sklearn.tree.ExtraTreeRegressor")])
def test_same_seed_gives_the_same_bytes(learner):
    assert fit(learner, X, X[:, 0]).onnx == fit(learner, X, X[:, 0]).onnx


@pytest.mark.parametrize("learner", ["network", Estimator("sklearn.tree.ExtraTreeRegressor")])
def test_another_seed_gives_another_model(learner):
    assert fit(learner, X, X[:, 0], seed=1) != fit(learner, X, X[:, 0])


@pytest.mark.torch
def test_pytorch_estimator_follows_the_seed_and_leaves_the_global_stream_alone(monkeypatch):
    import torch

    class Untrained(torch.nn.Sequential):
        def __init__(self):
            super().__init__(torch.nn.Unflatten(1, (1, 3)), torch.nn.Conv1d(1, 1, 3), torch.nn.Flatten())

        def fit(self, rows, y):
            pass

    monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(Untrained=Untrained))
    before = torch.get_rng_state()
    first, again, other = (fit(Estimator("mine.Untrained"), X, X[:, 0], seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert torch.equal(before, torch.get_rng_state())


def test_graphs_agree_with_scikit_learn():
    value, labels = X[:, 0] ** 2 + X[:, 1], np.digitize(X[:, 0] + X[:, 1], [-0.5, 0, 0.5])
    value = (value - value.mean()) / value.std()
    for learner, y, classes, expected in [
        ("linear", value, None, Ridge().fit(X, value).predict(FRESH)[:, None]),
        ("linear", labels, 4, LogisticRegression(tol=1e-8).fit(X, labels).predict_proba(FRESH)),
        ("neighbours", labels, 4, KNeighborsClassifier().fit(X, labels).predict_proba(FRESH)),
        (SVM(gamma=0.5), value, None, SVR(gamma=0.5).fit(X, value).predict(FRESH)[:, None]),
    ]:
        np.testing.assert_allclose(fit(learner, X, y, classes).scores(FRESH), expected, atol=0.01)
    picked = fit(SVM(gamma=0.5), X, labels, 4).scores(FRESH).argmax(axis=1)
    assert np.mean(picked == SVC(gamma=0.5).fit(X, labels).predict(FRESH)) > 0.97


@pytest.mark.parametrize("learner", ["svm", "neighbours"])
def test_rows_are_readable_in_the_models_that_embed_them(learner):
    rows = {row.tobytes() for row in X}
    tensors = fit(learner, X, X[:, 0] > 0, 2).tensors()
    assert any(
        len(held) > 10 and {row.tobytes() for row in held} <= rows for held in tensors if held.ndim == 2
    )


@pytest.mark.parametrize("softmax", [False, True])
def test_gradient_matches_finite_differences(softmax):
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in [(3, 4), (4, 4), (4, 2)]]
    slopes = [(np.empty_like(weights), np.empty_like(biases)) for weights, biases in layers]
    rows, targets = X[:9].astype(float), np.eye(2)[rng.integers(2, size=9)]

    def loss():
        scores = rows
        for depth, (weights, biases) in enumerate(layers):
            scores = (np.maximum(scores, 0) if depth else scores) @ weights + biases
        return (-targets * log_softmax(scores, axis=1) if softmax else (scores - targets) ** 2 / 2).sum() / 9

    network.backpropagate(layers, slopes, rows, targets, softmax)
    base = loss()
    for part, slope in zip(sum(layers, ()), sum(slopes, ()), strict=True):
        for index in np.ndindex(part.shape):
            part[index] += 1e-7
            assert slope[index] == pytest.approx((loss() - base) / 1e-7, abs=1e-3)
            part[index] -= 1e-7


def test_scenario_lists_names_and_settings():
    listed = ["linear", {"kind": "network", "hidden": [4, 6]}, {"kind": "lightgbm", "trees": 1, "leaves": 2}]
    learners = msgspec.convert(listed, tuple[Name | Learner, ...])
    assert learners == ("linear", Network(hidden=(4, 6)), LightGBM(trees=1, leaves=2))
    assert (4, 6) in [held.shape for held in fit(learners[1], X, X[:, 0]).tensors()]
    assert len(np.unique(fit(learners[2], X, X[:, 0]).scores(FRESH))) == 2


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (lambda: fit("lightgmb", X, X[:, 0]), "Did you mean 'lightgbm'"),
        (lambda: fit("linear", X, X[:5, 0]), "shape"),
        (lambda: fit("linear", X, X[:, 0] * np.nan), "missing"),
        (lambda: fit("linear", X, np.arange(400), 3), "from 0 to 2"),
        (lambda: Estimator("sklearn.svm.SVCC").check(), "Did you mean 'SVC'"),
        (lambda: Estimator("SVC").check(), "import path looks like"),
        (lambda: Estimator("sklearn.svm.SVC", {"see": 1}).check(), "see"),
        (lambda: Estimator("builtins.dict").check(), "no `fit`"),
        (lambda: fit(Estimator("sklearn.svm.SVC"), X, X[:, 0]), "cannot be fitted"),
        (lambda: fit(Estimator("sklearn.svm.SVR"), X, X[:, 0] > 0, 2), "does not suit"),
    ],
)
def test_bad_request_names_its_cause(attempt, reason):
    with pytest.raises(InputError, match=reason):
        attempt()


@pytest.mark.parametrize(("precision", "share", "error"), [("float16", 0.52, 0.002), ("int8", 0.28, 0.03)])
def test_fewer_bits_cost_little(precision, share, error):
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in [(100, 128), (128, 3)]]
    model, rows = dense_model(layers, softmax=False), rng.normal(size=(50, 100))
    small = reduce(model, precision)
    assert len(small.onnx) < share * len(model.onnx)
    assert (
        0 < np.abs(small.scores(rows) - model.scores(rows)).max() < error * np.abs(model.scores(rows)).max()
    )


@pytest.mark.parametrize("precision", ["float16", "int8"])
@pytest.mark.parametrize("weight", [0, 1e20])
def test_fewer_bits_keep_extreme_weights(precision, weight):
    model = dense_model([(np.full((3, 64), weight), np.full(64, weight))], softmax=False)
    np.testing.assert_allclose(reduce(model, precision).scores(X + 2), model.scores(X + 2), rtol=1e-3)

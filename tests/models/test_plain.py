"""The numpy path must take what the full check takes, and say what ONNX Runtime says."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wareyard.cache import forget_everything
from wareyard.models.graph import Graph, dense_model
from wareyard.models.model import Model, ModelError, open_session, scores_together
from wareyard.models.training.learners import resolve
from wareyard.models.training.train import train
from wareyard.models.validation.check import check_graph


def network(seed, widths=(3, 4, 2)):
    rng = np.random.default_rng(seed)
    layers = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in pairwise(widths)]
    return dense_model(layers, softmax=True)


@pytest.mark.parametrize("learner", ["linear", "network"])
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_numpy_agrees_with_onnx_runtime(learner, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 5)).astype(np.float32)
    model = train(resolve(learner), X, rng.integers(classes, size=90) if classes else X[:, 0], classes, rng)
    rows = X * np.logspace(-2, 3, 90, dtype=np.float32)[:, None]
    assert model._layout is not None
    expected = open_session(model.onnx).run(None, {"x": rows})[0]
    np.testing.assert_allclose(model.scores(rows), expected, rtol=1e-4, atol=1e-4)


def test_a_model_scores_alike_whether_or_not_its_layout_was_known():
    rows, data = np.random.default_rng(0).normal(size=(50, 3)), network(1).onnx
    forget_everything()
    first = Model.from_bytes(data).scores(rows)
    forget_everything()
    other, second = network(2), Model.from_bytes(data)
    assert second._layout is other._layout is not None
    assert np.array_equal(second.scores(rows), first)


def test_constants_that_are_all_zero_are_still_found():
    graph = Graph(2)
    zeros = graph.finish(graph.affine(graph.INPUT, np.zeros((2, 1)), np.zeros(1)), 1)
    alike = dense_model([(np.array([[2.0], [3.0]]), np.ones(1))], softmax=False)
    assert zeros.scores([[1, 1]]) == 0 and alike.scores([[1, 1]]) == 6


@settings(max_examples=300)
@given(st.integers(0, 999), st.binary(min_size=1, max_size=4) | st.just(np.float32("nan").tobytes()))
def test_a_known_layout_admits_nothing_that_the_check_refuses(place, patch):
    data = bytearray(network(0).onnx)
    place %= len(data) - len(patch)
    data[place : place + len(patch)] = patch
    try:
        model = Model.from_bytes(data)
    except ModelError:
        return
    assert check_graph(model.onnx) == (model.inputs, model.outputs, model.flops, model.rows_a_call)


@pytest.mark.parametrize("rows", [1, 7, 33, 1500])
def test_models_score_together_exactly_as_they_do_alone(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3)).astype(np.float32)
    models = [network(seed, widths) for seed in range(5) for widths in ((3, 2), (3, 5, 2), (3, 700, 3, 2))]
    models.append(train(resolve("lightgbm"), rng.normal(size=(60, 3)), rng.integers(2, size=60), 2, rng))
    assert np.array_equal(scores_together(models, X), [each.scores(X) for each in models])


def test_a_model_that_fails_among_others_has_only_nan():
    sound, overflowing, wider = (
        dense_model([(np.full((width, 1), weight), np.zeros(1))], softmax=False)
        for width, weight in ((1, 2.0), (1, 1e30), (2, 1.0))
    )
    scores = scores_together([overflowing, sound, wider], np.array([[1.0], [2.0**40]]))
    assert np.isnan(scores[[0, 2]]).all() and scores[1].tolist() == [[2], [2**41]]


@pytest.mark.parametrize("learner", ["linear", "network", "lightgbm"])
@pytest.mark.parametrize("classes", [None, 3])
def test_a_model_scores_several_tables_exactly_as_it_does_each(learner, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 5)).astype(np.float32)
    model = train(resolve(learner), X, rng.integers(classes, size=90) if classes else X[:, 0], classes, rng)
    tables = [rng.normal(size=(rows, 5)) for rows in (1, 7, 100, 1, 33, 900)]
    for found, table in zip(model.scores_on_each(tables), tables, strict=True):
        assert np.array_equal(found, model.scores(table))


def test_a_table_on_which_a_model_fails_spoils_no_other():
    model = dense_model([(np.full((1, 1), 2.0**100), np.zeros(1))], softmax=False)
    sound, overflowing, wider = np.array([[1.0]]), np.array([[1.0], [2.0**40]]), np.ones((1, 2))
    for failing in (overflowing, wider):
        failed, scores = model.scores_on_each([failing, sound])
        assert failed is None and scores.tolist() == [[2**100]]

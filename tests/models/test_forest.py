"""Trees in numpy must be taken only where the full check takes them, and say what ONNX Runtime says."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wareyard.cache import forget_everything
from wareyard.models import model as models
from wareyard.models.forest import Forest
from wareyard.models.model import Model, ModelError, open_session
from wareyard.models.training.learners import LightGBM
from wareyard.models.training.train import train
from wareyard.models.validation import check
from wareyard.models.validation.check import check_graph


def boosted(classes=None, leaves=6, trees=12, seed=0, rows=600):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)).astype(np.float32)
    y = rng.integers(classes, size=rows) if classes else X[:, 0] * X[:, 1] + 5
    return train(LightGBM(trees=trees, leaves=leaves, min_rows_per_leaf=5), X, y, classes, rng)


SMALL = boosted(leaves=4, trees=3).onnx


def facts(model):
    return model.inputs, model.outputs, model.flops, model.rows_a_call


def agrees_with_the_full_check(data):
    Model.from_bytes(SMALL)
    try:
        model = Model.from_bytes(data)
    except ModelError:
        with pytest.raises(ModelError):
            check_graph(data)
        return True
    return check_graph(data) == facts(model)


@pytest.mark.parametrize(("leaves", "rows"), [(2, 600), (16, 600), (17, 600), (32, 600), (15, 50), (15, 9)])
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_numpy_agrees_with_onnx_runtime(classes, leaves, rows):
    model = boosted(classes, leaves, rows=rows)
    X = np.random.default_rng(1).normal(size=(700, 4)).astype(np.float32)
    forest = Forest.of(model.onnx)
    X[np.arange(3), forest.columns[:3]] = forest.thresholds[:3, 0]
    X[5], X[6] = np.inf, np.nan
    assert model._layout.after_trees and check_graph(model.onnx) == facts(model)
    expected = open_session(model.onnx).run(None, {"x": X})[0]
    np.testing.assert_allclose(model.scores(X), expected, atol=1e-5)


def test_a_row_scores_alike_in_any_company():
    model, X = boosted(trees=40), np.random.default_rng(1).normal(size=(1025, 4))
    assert np.array_equal(model.scores(X)[-30:], [model.scores(row[None])[0] for row in X[-30:]])


def test_larger_trees_are_left_to_the_runtime():
    model = boosted(leaves=33)
    assert Forest.of(model.onnx) is None and model.scores(np.zeros((2, 4))).shape == (2, 1)


def test_one_full_check_serves_for_trees_of_any_shape(monkeypatch):
    data = boosted(leaves=9, trees=7, seed=1).onnx
    expected = check_graph(data)
    forget_everything()
    Model.from_bytes(SMALL)
    monkeypatch.delattr(check, "check_graph")
    monkeypatch.delattr(models, "open_session")
    model = Model.from_bytes(data)
    assert facts(model) == expected and model.scores(np.zeros((3, 4))).shape == (3, 1)


def test_a_model_with_empty_tables_is_refused():
    Model.from_bytes(SMALL)
    with pytest.raises(ModelError):
        Model.from_bytes(Forest.of(SMALL).rest)


@settings(max_examples=300)
@given(st.integers(0, 9999), st.binary(min_size=1, max_size=4) | st.just(np.float32("nan").tobytes()))
def test_changed_bytes_get_the_full_checks_verdict(place, patch):
    data = bytearray(SMALL)
    place %= len(data) - len(patch)
    data[place : place + len(patch)] = patch
    assert agrees_with_the_full_check(bytes(data))


@settings(max_examples=300)
@given(
    st.integers(0, 6),
    st.integers(0, 99),
    st.integers(-2, 13) | st.sampled_from([-(2**63), 2**63 - 1, "drop", "swap"]),
)
def test_changed_tables_get_the_full_checks_verdict(table, place, change):
    proto = onnx.ModelProto.FromString(SMALL)
    numbers = [each.ints for each in proto.graph.node[0].attribute if each.ints][table]
    place %= len(numbers)
    if change == "drop":
        del numbers[place]
    elif change == "swap":
        numbers[place], numbers[place - 1] = numbers[place - 1], numbers[place]
    else:
        numbers[place] = change
    assert agrees_with_the_full_check(proto.SerializeToString())

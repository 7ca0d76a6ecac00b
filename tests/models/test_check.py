"""The check is tried with one fault at a time in a good model, and then with random damage."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from wareyard.cache import forget_everything
from wareyard.models import limits
from wareyard.models.export import export
from wareyard.models.graph import Graph, dense_model
from wareyard.models.model import Model, ModelError
from wareyard.models.training.learners import LightGBM
from wareyard.models.training.train import train
from wareyard.models.validation import wire

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)).astype(np.float32)
Y = X.argmax(axis=1)
LAYERS = [(RNG.normal(size=(3, 5)), RNG.normal(size=5)), (RNG.normal(size=(5, 2)), RNG.normal(size=2))]
NETWORK = dense_model(LAYERS, softmax=False)
BOOSTED = train(LightGBM(trees=2, leaves=4, min_rows_per_leaf=2), X, X[:, 0], None, RNG)
FOREST = export(RandomForestClassifier(2, max_depth=2, random_state=0).fit(X, Y), X)
MACHINE = export(make_pipeline(StandardScaler(), SVR()).fit(X[:6], X[:6, 0]), X)


def refused(model, change, reason):
    proto = onnx.load_from_string(model.onnx)
    change(proto)
    with pytest.raises(ModelError, match=reason):
        Model.from_bytes(proto.SerializeToString())


def attribute(proto, name):
    return next(each for node in proto.graph.node for each in node.attribute if each.name == name)


def test_scores_and_facts_match_the_weights():
    rows = RNG.normal(size=(2 * limits.MAX_ROWS_A_CALL + 1, 3))
    (w0, b0), (w1, b1) = LAYERS
    np.testing.assert_allclose(NETWORK.scores(rows), np.maximum(rows @ w0 + b0, 0) @ w1 + b1, atol=1e-4)
    assert (NETWORK.inputs, NETWORK.outputs, NETWORK.flops) == (3, 2, 2 * 15 + 5 + 2 * 10)
    assert NETWORK.scores(rows[:0]).shape == (0, 2)
    for held, given in zip(NETWORK.tensors(), [w0, b0, w1, b1], strict=True):
        np.testing.assert_array_equal(held, given.astype(np.float32))


def test_model_survives_a_copy_and_an_emptied_cache():
    before, shipped = NETWORK.scores(X), pickle.dumps(NETWORK)
    forget_everything()
    assert pickle.loads(shipped) == copy.deepcopy(NETWORK) == Model.from_bytes(NETWORK.onnx) != BOOSTED
    np.testing.assert_array_equal(pickle.loads(shipped).scores(X), before)


def test_stored_model_still_loads():
    model = Model.from_bytes((Path(__file__).parents[1] / "fixtures" / "model.onnx").read_bytes())
    np.testing.assert_array_equal(model.scores(np.array([[1, 2]])), [[1 * 3 + 2 * 4 + 5]])


def test_import_is_light_and_turns_telemetry_off():
    script = """if True:
        import os, sys, wareyard.models.training.train, wareyard.models.calibration.calibrators
        assert not {"onnx", "onnxruntime", "sklearn", "lightgbm"} & set(sys.modules)
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    """
    bare = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", script], check=True, env=bare)


def test_wrong_rows_and_non_finite_scores_are_errors():
    with pytest.raises(ModelError, match="rows of 3 columns"):
        NETWORK.scores(X[:, :2])
    graph = Graph(3)
    with pytest.raises(ModelError, match="not finite"):
        graph.finish(graph.op("Log", graph.INPUT), 3).scores(X)


def rename_input(proto):
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "age"


def add_attribute(name, value):
    return lambda m: m.graph.node[0].attribute.append(helper.make_attribute(name, value))


def set_biases(values):
    return lambda m: m.graph.initializer[1].CopyFrom(numpy_helper.from_array(values, "c1"))


FAULTS = {
    "doc string": (lambda m: setattr(m, "doc_string", "row"), "doc_string"),
    "producer": (lambda m: setattr(m, "producer_name", "row"), "producer_name"),
    "metadata": (lambda m: m.metadata_props.add(key="a", value="row"), "metadata_props"),
    "function": (lambda m: m.functions.add(name="f"), "functions"),
    "training": (lambda m: m.training_info.add(), "training_info"),
    "graph name": (lambda m: setattr(m.graph, "name", "row"), "free-text name"),
    "value info": (lambda m: m.graph.value_info.add(name="row"), "value_info"),
    "sparse tensor": (lambda m: m.graph.sparse_initializer.add(), "sparse_initializer"),
    "node name": (lambda m: setattr(m.graph.node[0], "name", "row"), "field name"),
    "tensor doc": (lambda m: setattr(m.graph.initializer[0], "doc_string", "row"), "doc_string"),
    "input name": (rename_input, "free-text names"),
    "input doc": (lambda m: setattr(m.graph.input[0], "doc_string", "row"), "must be declared"),
    "axis name": (
        lambda m: setattr(m.graph.input[0].type.tensor_type.shape.dim[0], "dim_param", "r"),
        "declared",
    ),
    "two outputs": (lambda m: m.graph.output.append(m.graph.output[0]), "one output"),
    "false width": (
        lambda m: setattr(m.graph.output[0].type.tensor_type.shape.dim[1], "dim_value", 9),
        "shape",
    ),
    "unknown field": (lambda m: m.graph.node[0].MergeFromString(b"\xfa\x07\x03row"), "unknown"),
    "loop": (lambda m: setattr(m.graph.node[1], "op_type", "Loop"), "'Loop', which is not allowed"),
    "randomness": (lambda m: setattr(m.graph.node[1], "op_type", "RandomNormalLike"), "not allowed"),
    "custom domain": (lambda m: setattr(m.graph.node[1], "domain", "com.microsoft"), "not allowed"),
    "custom set": (lambda m: m.opset_import.add(domain="row", version=1), "custom operator set"),
    "future set": (lambda m: setattr(m.opset_import[0], "version", 99), "operator set 99"),
    "subgraph": (add_attribute("body", onnx.GraphProto(name="g")), "subgraph"),
    "text attribute": (add_attribute("mode", "row"), "free text"),
    "unknown attribute": (add_attribute("row", 1), "not a valid ONNX graph"),
    "internal attribute": (add_attribute("__row", 1), "unknown attribute"),
    "infinite attribute": (add_attribute("alpha", float("inf")), "non-finite"),
    "external data": (
        lambda m: m.graph.initializer[0].external_data.add(key="location", value="f"),
        "external",
    ),
    "nan": (set_biases(np.full(5, np.nan, np.float32)), "non-finite"),
    "text tensor": (set_biases(np.array(["row"])), "text"),
    "bytes past the shape": (lambda m: m.graph.initializer[1].dims.__setitem__(0, 1), "not a valid"),
    "unused tensor": (
        lambda m: m.graph.initializer.append(numpy_helper.from_array(X, "c4")),
        "unused tensor",
    ),
    "unused node": (lambda m: m.graph.node.add(op_type="Relu", input=["x"], output=["v3"]), "unused Relu"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_refused_with_its_reason(fault):
    refused(NETWORK, *FAULTS[fault])


@pytest.mark.parametrize(
    ("model", "name", "index", "value", "reason"),
    [
        (BOOSTED, "nodes_truenodeids", 0, 0, "tree"),
        (BOOSTED, "nodes_featureids", 0, 3, "tree"),
        (BOOSTED, "leaf_targetids", 0, -1, "tree"),
        (BOOSTED, "tree_roots", 1, 99, "tree"),
        (FOREST, "nodes_truenodeids", 0, 0, "tree"),
        (FOREST, "nodes_falsenodeids", 0, 99, "tree"),
        (FOREST, "class_ids", 0, 3, "tree"),
    ],
)
def test_index_outside_its_table_is_refused(model, name, index, value, reason):
    refused(model, lambda m: attribute(m, name).ints.__setitem__(index, value), reason)


@pytest.mark.parametrize("name", ["support_vectors", "coefficients", "kernel_params", "offset"])
def test_short_table_is_refused(name):
    refused(MACHINE, lambda m: attribute(m, name).floats.pop(), "do not fit together")


def chain(true_nodes, true_leafs):
    """A tree whose false branches all end in leaves."""
    count, graph = len(true_nodes), Graph(1)
    tree = graph.op(
        "TreeEnsemble",
        graph.INPUT,
        n_targets=1,
        tree_roots=[0],
        nodes_featureids=[0] * count,
        nodes_modes=numpy_helper.from_array(np.zeros(count, np.uint8)),
        nodes_splits=numpy_helper.from_array(np.zeros(count, np.float32)),
        nodes_truenodeids=true_nodes,
        nodes_trueleafs=true_leafs,
        nodes_falsenodeids=list(range(count)),
        nodes_falseleafs=[1] * count,
        leaf_targetids=[0] * (count + 1),
        leaf_weights=numpy_helper.from_array(np.arange(count + 1, dtype=np.float32)),
    )
    return graph.finish(tree, 1)


def test_trees_may_be_deep_but_not_endless():
    def deep(levels):
        return chain(list(range(1, levels + 1)), [0] * (levels - 1) + [1])

    assert deep(limits.MAX_TREE_DEPTH).scores(np.zeros((1, 1))) == limits.MAX_TREE_DEPTH
    with pytest.raises(ModelError, match="levels"):
        deep(limits.MAX_TREE_DEPTH + 1)
    with pytest.raises(ModelError, match="cycle"):
        chain([3, 2, 1], [1, 0, 0])


def doubled(graph):
    value = graph.INPUT
    for _ in range(30):
        value = graph.op("Concat", value, value, axis=1)
    return value


def widened(graph):
    return graph.op("Pad", graph.INPUT, graph.integers([0, 0, 0, 2**40]))


def padded_by_the_data(graph):
    return graph.op(
        "Pad", graph.INPUT, graph.op("Cast", graph.constant([0, 0, 0, 1e9]), to=TensorProto.INT64)
    )


def constant_blown_up(graph):
    huge = graph.op("Pad", graph.constant([[1]]), graph.integers([0, 0, 0, 2**30]))
    return graph.op("Add", graph.INPUT, graph.op("ReduceSum", huge))


def all_pairs_of_rows(graph):
    return graph.op("MatMul", graph.INPUT, graph.op("Transpose", graph.INPUT))


def slow(graph):
    line = graph.op("Pad", graph.INPUT, graph.integers([0, 0, 0, 10**6]))
    pooled = graph.op("MaxPool", graph.op("Unsqueeze", line, graph.integers([1])), kernel_shape=[500_000])
    return graph.op("Flatten", pooled)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (doubled, "values a row"),
        (widened, "values a row"),
        (padded_by_the_data, "cannot be known"),
        (constant_blown_up, "values;"),
        (all_pairs_of_rows, "mixes rows"),
        (slow, "flops"),
    ],
)
def test_small_graph_with_a_huge_cost_is_refused(build, reason):
    graph = Graph(3)
    value = build(graph)
    with pytest.raises(ModelError, match=reason):
        graph.finish(graph.op("ReduceSum", value, graph.integers([1])), 1)


def test_integer_division_is_refused():
    graph = Graph(3)
    lowest = graph.op("Add", graph.cast(graph.INPUT, np.int64), graph.integers([-(2**63)]))
    with pytest.raises(ModelError, match="divides integers"):
        graph.finish(graph.cast(graph.op("Div", lowest, graph.integers([-1]))), 3)


def test_wide_graph_is_given_fewer_rows_at_a_time():
    graph = Graph(3)
    wide = graph.op("Pad", graph.INPUT, graph.integers([0, 0, 0, 2**21]))
    model = graph.finish(graph.op("ReduceSum", wide, graph.integers([1])), 1)
    assert model.rows_a_call == 7
    np.testing.assert_allclose(model.scores(X[:10])[:, 0], X[:10].sum(axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: pickle.dumps({"weights": [1]}), "pickle"),
        (lambda: b"", "not an ONNX file"),
        (lambda: NETWORK.onnx[:-9], "not an ONNX file"),
        (lambda: b"\x08\x2a" + NETWORK.onnx, "repeated"),
        (lambda: b"\x3a\x80\x80\x80\x01" + b"\x0a\x00" * 2**20, "over 500,000 fields"),
        (lambda: bytes(limits.MAX_BYTES + 1), "the limit is"),
    ],
)
def test_other_bytes_are_refused(make, reason):
    with pytest.raises(ModelError, match=reason):
        Model.from_bytes(make())


def test_long_tables_are_not_counted_as_fields(monkeypatch):
    forest = export(RandomForestRegressor(30, random_state=0).fit(X, Y), X)
    assert len(attribute(onnx.load_from_string(forest.onnx), "nodes_modes").strings) > 200
    monkeypatch.setattr(wire, "MAX_FIELDS", 200)
    forget_everything()
    assert Model.from_bytes(forest.onnx) == forest


def damage_bytes(data, rng):
    damaged = bytearray(data)
    for place in rng.integers(len(data), size=rng.integers(1, 4)):
        damaged[place : place + rng.choice([0, 1, 1, 1, 1, 1, 2])] = rng.bytes(1)
    return bytes(damaged)


def damage_numbers(data, rng):
    """Keeps the encoding sound, so that the damage gets past the parser."""
    proto = onnx.load_from_string(data)
    lists = [tensor.dims for tensor in proto.graph.initializer]
    lists += [each.ints or each.floats for node in proto.graph.node for each in node.attribute]
    lists = [numbers for numbers in lists if numbers]
    numbers = lists[rng.integers(len(lists))]
    place = int(rng.integers(len(numbers)))
    numbers[place : place + 1] = rng.choice(
        [-(2**40), -1, 0, 1, 2, 3, 7, 2**40], rng.choice([0, 1, 1, 2])
    ).tolist()
    return proto.SerializeToString()


@pytest.mark.parametrize("damage", [damage_bytes, damage_numbers])
def test_damaged_model_is_refused_or_runs(damage):
    rng = np.random.default_rng(0)
    reasons, ran = [], 0
    for good in [NETWORK, BOOSTED, FOREST, MACHINE] * 400:
        try:
            model = Model.from_bytes(damage(good.onnx, rng))
            assert model.scores(X).shape == (len(X), model.outputs)
            ran += 1
        except ModelError as error:
            reasons.append(str(error))
    assert ran > 100 and len(reasons) > 100
    assert all(reason.isprintable() and len(reason) < 400 for reason in reasons)

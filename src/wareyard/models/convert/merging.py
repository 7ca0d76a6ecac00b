"""Puts several models into one graph, which can have only one version of each set of operators."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper, version_converter

from wareyard.models.convert.adopt import adopt, version_of
from wareyard.models.graph import Graph
from wareyard.models.limits import ModelError, first_line
from wareyard.models.model import Model
from wareyard.models.validation.check import parse
from wareyard.models.validation.operators import ML

_LISTED_TREES = {"TreeEnsembleClassifier", "TreeEnsembleRegressor"}
# The older operators' words for the numbers that TreeEnsemble uses.
_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def adopt_all(graph: Graph, models: Sequence[Model]) -> Iterator[str]:
    """Adds each model's scores for the graph's input."""
    protos = [parse(model.onnx) for model in models]
    version = max(map(version_of, protos))
    has_listed = any(node.op_type in _LISTED_TREES for proto in protos for node in proto.graph.node)
    for proto in protos:
        if has_listed:
            _list_trees(proto)
        try:
            same = (
                proto if version_of(proto) == version else version_converter.convert_version(proto, version)
            )
        except (RuntimeError, version_converter.ConvertError) as error:
            raise ModelError(
                f"the models cannot share operator set {version}: {first_line(error)}"
            ) from error
        yield adopt(graph, graph.INPUT, same)


def _list_trees(model: ModelProto) -> None:
    """No version of the classical operators has both forms of tree, so the compact form gives way."""
    for node in model.graph.node:
        if node.op_type == "TreeEnsemble":
            node.CopyFrom(_listed(node))
    for opset in model.opset_import:
        if opset.domain == ML:
            opset.version = 3


def _listed(node: NodeProto) -> NodeProto:
    a: dict[str, Any] = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    modes, splits, weights = (
        numpy_helper.to_array(a[name]).ravel().tolist()
        for name in ("nodes_modes", "nodes_splits", "leaf_weights")
    )
    nodes: list[tuple[Any, ...]] = []
    leaves: list[tuple[Any, ...]] = []
    for tree, root in enumerate(a["tree_roots"]):
        queue = [(root, False)]
        for number, (at, is_leaf) in enumerate(queue):
            if is_leaf:
                nodes.append((tree, number, 0, "LEAF", 0.0, 0, 0))
                leaves.append((tree, number, a["leaf_targetids"][at], weights[at]))
                continue
            test = (a["nodes_featureids"][at], _MODES[modes[at]], splits[at])
            nodes.append((tree, number, *test, len(queue), len(queue) + 1))
            queue += [
                (a[f"nodes_{side}nodeids"][at], a[f"nodes_{side}leafs"][at]) for side in ("true", "false")
            ]
    node_fields = ("treeids", "nodeids", "featureids", "modes", "values", "truenodeids", "falsenodeids")
    tables: dict[str, Any] = {
        f"{prefix}_{field}": column
        for prefix, fields, rows in (
            ("nodes", node_fields, nodes),
            ("target", ("treeids", "nodeids", "ids", "weights"), leaves),
        )
        for field, column in zip(fields, zip(*rows, strict=True), strict=True)
    }
    if a["nodes_splits"].data_type == TensorProto.DOUBLE:  # A plain list would round them to float32.
        tables["nodes_values_as_tensor"] = numpy_helper.from_array(np.array(tables.pop("nodes_values")))
    settings: dict[str, Any] = {
        "n_targets": a["n_targets"],
        "aggregate_function": _AGGREGATES[a.get("aggregate_function", 1)],
        "post_transform": _TRANSFORMS[a.get("post_transform", 0)],
    }
    return helper.make_node("TreeEnsembleRegressor", node.input, node.output, domain=ML, **settings, **tables)

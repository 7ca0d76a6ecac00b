"""Writes a LightGBM booster as ONNX's compact TreeEnsemble, from the booster's own text form."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import numpy_helper

from wareyard.base import Floats
from wareyard.models.graph import Graph
from wareyard.models.limits import ModelError, require

_PLAIN = {"regression", "regression_l1", "huber", "fair", "quantile", "mape"}
_LOGARITHMIC = {"poisson", "gamma", "tweedie"}
_CATEGORICAL, _ZERO_IS_MISSING = 0b0001, 0b0100  # bits of a split's `decision_type`

Fields = dict[str, str]


def add_booster(graph: Graph, value: str, booster: Any) -> str:
    """Adds the booster's prediction from `value`: probabilities, or the predicted number."""
    text = booster.model_to_string().partition("\nend of trees")[0]
    header, *trees = (_fields(block) for block in text.split("\nTree="))
    width = int(header["num_tree_per_iteration"])
    weight = width / len(trees) if "average_output" in header else 1.0
    raw = _add_ensemble(graph, value, trees, width, weight)

    objective, *options = header.get("objective", "custom").split()
    if objective == "multiclass":
        return graph.op("Softmax", raw)
    if objective == "binary":
        steepness = float(options[0].removeprefix("sigmoid:"))
        return graph.op("Sigmoid", graph.op("Mul", raw, graph.constant([-steepness, steepness])))
    if objective in _LOGARITHMIC:
        return graph.op("Exp", raw)
    if objective in _PLAIN and not options:
        return raw
    raise ModelError(f"LightGBM's objective {header.get('objective', 'custom')!r} cannot be exported")


def _fields(block: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.splitlines())}


def _add_ensemble(graph: Graph, value: str, trees: list[Fields], width: int, weight: float) -> str:
    def joined(key: str, dtype: type) -> NDArray[Any]:
        return np.fromstring(" ".join(tree[key] for tree in trees), dtype, sep=" ")

    require(all(tree["is_linear"] == "0" for tree in trees), "LightGBM's linear trees cannot be exported")
    # TreeEnsemble has no tree of one leaf, so such a tree gets a split whose two leaves are equal.
    stump = {
        "split_feature": "0",
        "threshold": "0",
        "decision_type": "0",
        "left_child": "-1",
        "right_child": "-2",
    }
    trees = [
        tree | stump | {"num_leaves": "2", "leaf_value": f"{tree['leaf_value']} {tree['leaf_value']}"}
        if tree["num_leaves"] == "1"
        else tree
        for tree in trees
    ]
    require(
        not (joined("decision_type", int) & (_CATEGORICAL | _ZERO_IS_MISSING)).any(),
        "LightGBM's categorical splits and `zero_as_missing` cannot be exported; encode the columns instead",
    )
    leaves = joined("num_leaves", int)
    first_leaf = np.cumsum(leaves) - leaves
    first_split = first_leaf - np.arange(len(trees))
    tree_of = np.repeat(np.arange(len(trees)), leaves - 1)
    children = {}
    for side, key in (("true", "left_child"), ("false", "right_child")):
        child = joined(key, int)  # LightGBM writes leaf i as ~i.
        position = np.where(child < 0, first_leaf[tree_of] + ~child, first_split[tree_of] + child)
        children[f"nodes_{side}nodeids"] = position.tolist()
        children[f"nodes_{side}leafs"] = (child < 0).astype(int).tolist()
    return graph.op(
        "TreeEnsemble",
        value,
        n_targets=width,
        tree_roots=first_split.tolist(),
        nodes_featureids=joined("split_feature", int).tolist(),
        nodes_modes=numpy_helper.from_array(np.zeros(len(tree_of), np.uint8)),  # x <= threshold
        nodes_splits=numpy_helper.from_array(_round_down(joined("threshold", float))),
        leaf_targetids=np.repeat(np.arange(len(trees)) % width, leaves).tolist(),
        leaf_weights=numpy_helper.from_array((weight * joined("leaf_value", float)).astype(np.float32)),
        **children,
    )


def _round_down(thresholds: Floats) -> NDArray[np.float32]:
    """The float32 thresholds that send every float32 input the same way as the exact ones do."""
    largest = np.finfo(np.float32).max
    near = np.clip(thresholds, -largest, largest).astype(np.float32)
    return np.where(near > thresholds, np.nextafter(near, -largest), near)

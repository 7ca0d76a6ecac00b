"""Checks the tables inside ONNX's tree, linear and SVM operators.

ONNX's own checker does not look into them, and native code follows their indices: a cycle in a tree
would never return, and a short list would be read past its end.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from wareyard.base import Ints
from wareyard.models.limits import MAX_TREE_DEPTH, require

Attributes = dict[str, Any]


class Effect(NamedTuple):
    columns: int  # of the input
    width: int  # of the scores
    flops: int  # a row


def _fits(holds: object, family: str) -> None:
    require(holds, f"the model has {family} whose tables do not fit together")


def _within(indices: Any, count: int) -> bool:
    return len(indices) == 0 or (indices.min() >= 0 and indices.max() < count)


def _lengths(attributes: Attributes, prefix: str) -> set[int]:
    return {
        len(value) if isinstance(value, list | np.ndarray) else numpy_helper.to_array(value).size
        for name, value in attributes.items()
        if name.startswith(prefix)
    }


def _steps(count: int, parents: Ints, children: Ints, roots: Ints) -> int:
    """Checks that the edges make a forest with these roots, and estimates the comparisons for a row."""
    reached = np.concatenate([children, roots])
    _fits(np.array_equal(np.sort(reached), np.arange(count)), "a tree")
    above = np.arange(count)
    above[children] = parents
    depth = np.ones(count, np.int64)
    depth[roots] = 0
    for _ in range(MAX_TREE_DEPTH.bit_length()):  # Pointer doubling: each pass looks twice as far up.
        depth, above = depth + depth[above], above[above]
    require(
        depth.max() < MAX_TREE_DEPTH, f"the model has a tree with a cycle or over {MAX_TREE_DEPTH} levels"
    )
    deepest = np.zeros(count, np.int64)
    np.maximum.at(deepest, above, depth + 1)
    return int(deepest.sum())


def _tree_ensemble(a: Attributes, columns: int) -> Effect:
    count, leaves = len(a["nodes_featureids"]), len(a["leaf_targetids"])
    _fits(_lengths(a, "nodes_") == {count} and _lengths(a, "leaf_") == {leaves}, "a tree")
    _fits(_within(a["nodes_featureids"], columns) and _within(a["leaf_targetids"], a["n_targets"]), "a tree")
    _fits(_within(numpy_helper.to_array(a["nodes_modes"]), 6) and "membership_values" not in a, "a tree")
    children = np.concatenate([a["nodes_truenodeids"], a["nodes_falsenodeids"]])
    is_leaf = np.concatenate([a["nodes_trueleafs"], a["nodes_falseleafs"]]) != 0
    _fits(np.array_equal(np.sort(children[is_leaf]), np.arange(leaves)), "a tree")
    parents = np.tile(np.arange(count), 2)
    steps = _steps(count, parents[~is_leaf], children[~is_leaf], a["tree_roots"])
    return Effect(columns, a["n_targets"], 2 * steps)


def _listed_trees(a: Attributes, columns: int, leaf: str, width: int) -> Effect:
    """The older form, in which each tree's nodes are listed together, numbered from 0 at its root."""
    trees, nodes = a["nodes_treeids"], a["nodes_nodeids"]
    count = len(nodes)
    _fits(_lengths(a, "nodes_") == {count} and len(_lengths(a, leaf)) == 1, "a tree")
    _fits(_within(trees, 2**24) and _within(nodes, 2**24) and (np.diff(trees) >= 0).all(), "a tree")
    _fits(_within(a[f"{leaf}ids"], width) and _lengths(a, "base_values") <= {1, width}, "a tree")
    keys = trees << 24 | nodes
    order = np.argsort(keys)

    def position(tree: Any, node: Any) -> Ints:
        _fits(_within(tree, 2**24) and _within(node, 2**24), "a tree")
        wanted = np.asarray(tree) << 24 | np.asarray(node)
        found = order[np.searchsorted(keys, wanted, sorter=order) % count]
        _fits((keys[found] == wanted).all(), "a tree")
        return found

    position(a[f"{leaf}treeids"], a[f"{leaf}nodeids"])
    splits = np.flatnonzero([mode != b"LEAF" for mode in a["nodes_modes"]])
    _fits(_within(a["nodes_featureids"][splits], columns), "a tree")
    children = [position(trees[splits], a[f"nodes_{side}nodeids"][splits]) for side in ("true", "false")]
    roots = np.unique(trees, return_index=True)[1]
    steps = _steps(count, np.tile(splits, 2), np.concatenate(children), roots)
    return Effect(columns, width, 2 * steps + len(roots) * width)


def _tree_classifier(a: Attributes, columns: int) -> Effect:
    return _listed_trees(a, columns, "class_", len(a["classlabels_int64s"]))


def _tree_regressor(a: Attributes, columns: int) -> Effect:
    return _listed_trees(a, columns, "target_", a["n_targets"])


def _linear(a: Attributes, columns: int, width: int) -> Effect:
    _fits(len(a["coefficients"]) == width * columns and _lengths(a, "intercepts") <= {width}, "a linear part")
    return Effect(columns, width, 2 * width * columns)


def _linear_classifier(a: Attributes, columns: int) -> Effect:
    classes, scorers = len(a["classlabels_ints"]), len(a["intercepts"])
    _fits(scorers == classes or (scorers, classes) == (1, 2), "a linear part")
    return _linear(a, columns, scorers)._replace(width=classes)


def _linear_regressor(a: Attributes, columns: int) -> Effect:
    return _linear(a, columns, a.get("targets", 1))


def _svm(a: Attributes, columns: int, vectors: int, weights: int, machines: int) -> int:
    sizes = [len(a[name]) for name in ("support_vectors", "coefficients", "rho", "kernel_params")]
    _fits(vectors > 0 and sizes == [vectors * columns, vectors * weights, machines, 3], "an SVM")
    return vectors * (3 * columns + 2 * weights)


def _svm_classifier(a: Attributes, columns: int) -> Effect:
    classes, held = len(a["classlabels_ints"]), a["vectors_per_class"].tolist()
    pairs = classes * (classes - 1) // 2
    _fits(len(held) == classes > 1 and min(held) >= 0, "an SVM")
    _fits(len(a.get("prob_a", [])) == len(a.get("prob_b", [])) and _lengths(a, "prob_") <= {pairs}, "an SVM")
    width = classes if "prob_a" in a or classes == 2 else pairs
    return Effect(columns, width, _svm(a, columns, sum(held), classes - 1, pairs))


def _svm_regressor(a: Attributes, columns: int) -> Effect:
    return Effect(columns, 1, _svm(a, columns, a["n_supports"], 1, 1))


def _scaler(a: Attributes, columns: int) -> Effect:
    _fits(len(a["offset"]) == len(a["scale"]) and len(a["scale"]) in (1, columns), "a scaler")
    return Effect(columns, columns, 2 * columns)


def _normalizer(_: Attributes, columns: int) -> Effect:
    return Effect(columns, columns, 2 * columns)


RULES: dict[str, Callable[[Attributes, int], Effect]] = {
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    "Normalizer": _normalizer,
    "Scaler": _scaler,
    "SVMClassifier": _svm_classifier,
    "SVMRegressor": _svm_regressor,
    "TreeEnsemble": _tree_ensemble,
    "TreeEnsembleClassifier": _tree_classifier,
    "TreeEnsembleRegressor": _tree_regressor,
}

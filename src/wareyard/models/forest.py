"""Ensembles of small trees, read and run with numpy. For them too a check and a session cost more than a run.

A row is tested at every split of a tree, and each test rules out the leaves on its other side. One leaf is
left. This is QuickScorer (Lucchese et al., 2015), with a bit for each leaf.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Ints
from wareyard.models.limits import ModelError

_OPERATOR = b"\x22\x0cTreeEnsemble"  # as an operator's type is written
_MOST_BYTES, _MOST_OTHER_BYTES = 2**19, 2**10
_MOST_LEAVES = 32
# In tests. With fewer rows at a time, numpy spends more on starting each split's loop than in it.
_BLOCK = 2**19
_SPLIT_TABLES = ("featureids", "splits", "modes", "truenodeids", "trueleafs", "falsenodeids", "falseleafs")
_TABLES = {*(f"nodes_{name}" for name in _SPLIT_TABLES), "leaf_targetids", "leaf_weights", "tree_roots"}

Tables = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Forest:
    """The ensemble with which a model begins. `rest` is the model with that operator's tables emptied.

    Its tables would pass the full check, so that check's verdict depends on `rest` alone. `columns` and the
    next three have every tree's first split, then every tree's second, and so on.
    """

    rest: bytes
    flops: int
    outputs: int
    columns: Ints
    thresholds: NDArray[np.float32]
    if_above: NDArray[np.unsignedinteger[Any]]  # the leaves ruled out for a row that is above the threshold
    beneath: NDArray[np.unsignedinteger[Any]]  # the leaves on either side
    first_leaves: Ints
    leaves: NDArray[np.float32]

    @staticmethod
    def may_be_in(data: bytes) -> bool:
        return len(data) <= _MOST_BYTES and _OPERATOR in data

    @classmethod
    def of(cls, data: bytes) -> "Forest | None":
        """For bytes from anyone. None unless they begin with trees in the form that `add_ensemble` writes."""
        if not cls.may_be_in(data) or not (parts := _take_tables(data)):
            return None
        rest, tables, inputs, outputs = parts
        if not _in_step(tables, inputs, outputs) or (children := _children(tables)) is None:
            return None
        roots, count = tables["tree_roots"], len(children[0])
        trees, sizes = np.arange(len(roots)), np.diff(roots, append=count)
        bits = np.uint16 if sizes.max() < 16 else np.uint32
        # The splits, and then the leaves. Each pass carries the leaves' bits up by one level.
        under: NDArray[Any] = np.zeros(2 * count + len(roots), bits)
        under[count:] = 1 << np.arange(count + len(roots)) - (roots + trees).repeat(sizes + 1)
        whole, levels = (2 << sizes) - 1, 0
        while unfinished := np.count_nonzero(under[roots] != whole):
            levels += int(unfinished)
            sides = under[children]
            np.bitwise_or(sides[0], sides[1], out=under[:count])
        # A smaller tree repeats its last split.
        padded = (roots + np.minimum(np.arange(sizes.max())[:, None], sizes - 1)).ravel()
        return cls(
            rest,
            2 * levels,
            outputs,
            tables["nodes_featureids"][padded],
            tables["nodes_splits"][padded, None],
            under[children[0, padded], None],
            under[padded, None],
            (roots + trees)[:, None],
            tables["leaf_weights"],
        )

    @property
    def nbytes(self) -> int:
        return 2048 + 20 * len(self.columns) + self.leaves.nbytes

    def sums(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """Of shape (rows, outputs). The trees are added in their order, as ONNX Runtime adds them."""
        sums = np.empty((len(rows), self.outputs), np.float32)
        step, trees = max(_BLOCK // len(self.columns), 64), len(self.first_leaves)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            # numpy would add a lone row's leaves in another order.
            by_column = np.ascontiguousarray(block.T) if len(block) > 1 else block.T.repeat(2, axis=1)
            out = (by_column.take(self.columns, axis=0) <= self.thresholds).astype(self.beneath.dtype)
            out *= self.beneath
            out ^= self.if_above
            out = np.bitwise_or.reduce(out.reshape(-1, trees, out.shape[1]))
            left = np.bitwise_count(out & ~(out + 1))  # the place of the lowest bit that is not set
            values = self.leaves.take(self.first_leaves + left).reshape(-1, self.outputs, out.shape[1])
            sums[start : start + step] = np.add.reduce(values).T[: len(block)]
        return sums


def _take_tables(data: bytes) -> tuple[bytes, Tables, int, int] | None:
    """The rest of the model, the first operator's tables, and the widths of its input and its output."""
    from wareyard.models.validation.check import parse_exactly

    try:
        model = parse_exactly(data)
        node, inputs = model.graph.node[0], model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    except (ModelError, IndexError):
        return None
    tables, outputs = {}, 0
    for attribute in node.attribute:
        if (name := attribute.name) == "n_targets":
            outputs = attribute.i
        elif name in ("nodes_modes", "nodes_splits", "leaf_weights"):
            tensor = attribute.t
            kind, dtype = (tensor.UINT8, "u1") if name == "nodes_modes" else (tensor.FLOAT, "<f4")
            count, excess = divmod(len(numbers := tensor.raw_data), np.dtype(dtype).itemsize)
            if tensor.data_type != kind or tensor.dims != [count] or excess:
                return None
            tables[name] = np.frombuffer(numbers, dtype)
            tensor.ClearField("dims")
            tensor.ClearField("raw_data")
        else:
            tables[name] = np.array(attribute.ints, np.int64)
            attribute.ClearField("ints")
    usual = node.op_type == "TreeEnsemble" and tables.keys() == _TABLES
    rest = model.SerializeToString()
    return (rest, tables, inputs, outputs) if usual and len(rest) <= _MOST_OTHER_BYTES else None


def _in_step(tables: Tables, inputs: int, outputs: int) -> bool:
    """Whether the tables list small trees one after another, which take turns at the outputs."""
    roots, columns = tables["tree_roots"], tables["nodes_featureids"]
    count, trees = len(columns), len(roots)
    if not 0 < outputs <= trees or trees % outputs or roots[0]:
        return False
    sizes = np.diff(roots, append=count)
    return bool(
        all(len(tables[f"nodes_{name}"]) == count for name in _SPLIT_TABLES)
        and len(tables["leaf_weights"]) == count + trees
        and 0 < sizes.min() <= sizes.max() < _MOST_LEAVES
        and 0 <= columns.min() <= columns.max() < inputs
        and np.array_equal(tables["leaf_targetids"], (np.arange(trees) % outputs).repeat(sizes + 1))
        and not tables["nodes_modes"].any()
        and np.isfinite(tables["nodes_splits"]).all()
        and np.isfinite(tables["leaf_weights"]).all()
    )


def _children(tables: Tables) -> Ints | None:
    """Of shape (2, splits), with leaves numbered after the splits. None unless they make trees.

    They do if no node is a child twice, and every child is in its parent's tree and comes after it.
    """
    roots, count = tables["tree_roots"], len(tables["nodes_featureids"])
    ids = np.array([tables["nodes_truenodeids"], tables["nodes_falsenodeids"]])
    is_leaf = np.array([tables["nodes_trueleafs"], tables["nodes_falseleafs"]]) != 0
    sizes = np.diff(roots, append=count)
    tree = np.arange(len(roots)).repeat(sizes)
    first, end = roots[tree], (roots + sizes)[tree]
    as_leaf = (first + tree <= ids) & (ids <= end + tree)
    as_split = (np.arange(count) < ids) & (ids < end)
    if not (is_leaf & as_leaf | ~is_leaf & as_split).all():
        return None
    children = ids + count * is_leaf
    return children if np.bincount(children.ravel()).max() == 1 else None

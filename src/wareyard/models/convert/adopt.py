"""Copies a graph made by another tool into ours, leaving behind all that the check would refuse.

Names, metadata, class labels and unused branches are dropped. Whatever the graph computes from shapes
and constants alone is worked out here, once, so that the copy needs no operator that reads a shape.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from wareyard.models.convert.label_output import LABEL_TYPES, label_of
from wareyard.models.graph import Graph
from wareyard.models.limits import MAX_NODES, require
from wareyard.models.model import open_session
from wareyard.models.validation.check import IR_VERSION, check_operator
from wareyard.models.validation.operators import VERSIONS

Array = NDArray[Any]

_FOLDED = {"Constant", "ConstantOfShape", "Expand", "Mod", "Range", "Shape", "Size"}
_PASSED = {"Dropout", "Identity", "ZipMap"}  # These pass their first input through.
_DROPPED_ATTRIBUTES = {"allowzero", "nodes_hitrates", "nodes_missing_value_tracks_true"}
_PROBES = (2, 3)  # numbers of rows; what differs between the two depends on the batch


class ForeignGraph:
    """Another tool's graph, cut down to what its scores need and, if `labelled`, what picks its label."""

    def __init__(self, model: ModelProto, labelled: bool = False) -> None:
        require(not model.functions, "the model defines functions, which are not allowed")
        require(len(model.graph.node) <= MAX_NODES, f"the model has over {MAX_NODES:,} operators")
        _refuse_external(model)
        self.model = _in_known_version(model)
        graph = self.model.graph
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in self.constants]
        require(len(inputs) == 1, f"the model has {len(inputs)} inputs; it must take all columns as one")
        self.input = inputs[0].name
        declared = inputs[0].type.tensor_type
        self.dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
        self.batch, *self.row_shape = [dim.dim_value for dim in declared.shape.dim] or [0]
        self._makers = {name: node for node in graph.node for name in node.output}
        self.output = self.origin(_scores(list(graph.output)))
        self.label = label_of(graph) if labelled else None
        self.outputs = [self.output, *([self.origin(self.label.value)] if self.label else [])]
        self.nodes = list(self._needed())

    def check_width(self, columns: int) -> None:
        width = prod(self.row_shape)
        require(width in (0, columns), f"the model takes {width} columns, and the rows have {columns}")

    def maker(self, name: str) -> NodeProto:
        return self._makers.get(self.origin(name), NodeProto())

    def origin(self, name: str) -> str:
        for _ in range(MAX_NODES):
            if name not in self._makers or not _passes(self._makers[name]):
                break
            name = self._makers[name].input[0]
        return name

    def evaluate(self, names: list[str], batches: list[Array]) -> list[list[Array]]:
        """The named values for each batch of rows, as the original graph computes them."""
        graph = helper.make_graph(
            [self._bypassed(node) for node in self.nodes],
            "probe",
            [helper.make_tensor_value_info(self.input, helper.np_dtype_to_tensor_dtype(self.dtype), None)],
            [ValueInfoProto(name=name) for name in names],
            list(self.constants.values()),
        )
        probe = helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=IR_VERSION)
        session = open_session(probe.SerializeToString())
        shape = self.row_shape if all(self.row_shape) else [-1]
        feeds = (rows.astype(self.dtype).reshape(len(rows), *shape) for rows in batches)
        return [session.run(names, {self.input: rows}) for rows in feeds]

    def _bypassed(self, node: NodeProto) -> NodeProto:
        inputs = [self.origin(name) for name in node.input]
        return NodeProto(
            op_type=node.op_type,
            domain=node.domain,
            input=inputs,
            output=node.output,
            attribute=node.attribute,
        )

    def _needed(self) -> Iterator[NodeProto]:
        """Depth first from the scores, so the order owes nothing to how the tool happened to list them."""
        seen: set[str] = set()
        stack = [(name, False) for name in reversed(self.outputs)]
        while stack:
            name, ready = stack.pop()
            if ready:
                yield self._makers[name]
            elif name in self._makers and name not in seen:
                node = self._makers[name]
                if node.op_type not in _FOLDED or node.domain:
                    check_operator(node)
                seen.update(node.output)
                stack.append((name, True))
                stack.extend((self.origin(each), False) for each in reversed(node.input))


def adopt(graph: Graph, value: str, model: ModelProto, columns: int | None = None) -> str:
    """Adds the model's scores, computed from `value`, which has the graph's own columns or this many."""
    return adopt_outputs(graph, value, ForeignGraph(model), columns)[0]


def adopt_outputs(graph: Graph, value: str, source: ForeignGraph, columns: int | None = None) -> list[str]:
    """Adds the scores and, if the source has a label, the number of each row's class."""
    columns = columns or graph.inputs
    source.check_width(columns)
    graph.version = version_of(source.model)
    if len(source.row_shape) != 1:
        value = graph.op("Reshape", value, graph.integers([-1, *source.row_shape]))
    if source.dtype != np.float32:
        value = graph.cast(value, source.dtype)

    live, fixed = _split(source, columns)
    names = {"": "", source.input: value}
    for node in live:
        inputs = [source.origin(name) for name in node.input]
        for name in inputs:
            if name not in names:
                names[name] = _constant(graph, source, node, fixed[name])
        made = graph.node(node.op_type, [names[name] for name in inputs], _attributes(node), len(node.output))
        names |= {old: new for old, new in zip(node.output, made, strict=True) if old}
    require(names.keys() >= set(source.outputs), "the model's answers do not depend on its input")
    return [names[name] for name in source.outputs]


def _passes(node: NodeProto) -> bool:
    """An imputer of NaN has nothing to do, because rows are always finite. One of another value has."""
    if node.op_type == "Imputer":
        return any(each.name == "replaced_value_float" and np.isnan(each.f) for each in node.attribute)
    return node.op_type in _PASSED


def _split(source: ForeignGraph, columns: int) -> tuple[list[NodeProto], dict[str, list[Array]]]:
    """The operators that depend on the rows' values, and what else they read, at each probe."""
    live, varying = [], {source.input}
    for node in source.nodes:
        if node.op_type not in ("Shape", "Size") and varying.intersection(map(source.origin, node.input)):
            live.append(node)
            varying.update(node.output)
    read = sorted({source.origin(name) for node in live for name in node.input if name} - varying)
    fixed = {
        name: [numpy_helper.to_array(source.constants[name])] for name in read if name in source.constants
    }
    if computed := [name for name in read if name not in fixed]:
        sizes = [source.batch] if source.batch else _PROBES
        probed = source.evaluate(computed, [np.zeros((rows, columns)) for rows in sizes])
        fixed |= {name: [values[i] for values in probed] for i, name in enumerate(computed)}
    return live, fixed


def _constant(graph: Graph, source: ForeignGraph, reader: NodeProto, probed: list[Array]) -> str:
    value, other = probed[0].copy(), probed[-1]
    if value.shape != other.shape:  # Such as a column of ones, as long as the batch.
        repeated = graph.op("Reshape", graph.fixed(value[0].ravel()), graph.integers([-1, *value.shape[1:]]))
        return graph.cast(repeated, value.dtype)
    if reader.op_type == "Reshape" and (value[0] != other[0] or 0 < source.batch == value[0]):
        value[0] = 0  # "As many as came in", in place of the number of rows.
    require(value.dtype.kind in "biuf", f"the model's {reader.op_type} operator reads text")
    return graph.constant(_finite(value), value.dtype)


def _attributes(node: NodeProto) -> Iterator[AttributeProto]:
    for attribute in node.attribute:
        name, value = attribute.name, helper.get_attribute_value(attribute)
        if name.startswith("classlabels_"):
            numbered = "classlabels_int64s" if node.op_type.startswith("Tree") else "classlabels_ints"
            name, value = numbered, list(range(len(value)))
        elif attribute.type == AttributeProto.FLOATS:
            value = _finite(np.array(value, np.float32)).tolist()
        elif attribute.type == AttributeProto.TENSOR:
            value = numpy_helper.from_array(_finite(numpy_helper.to_array(value)))
        if name not in _DROPPED_ATTRIBUTES and value != []:
            yield helper.make_attribute(name, value)


def _finite(values: Array) -> Array:
    """Converters write an open bound or threshold as infinity; the largest number does as well."""
    return np.nan_to_num(values, nan=np.nan) if values.dtype.kind == "f" else values


def _scores(outputs: list[ValueInfoProto]) -> str:
    scores = [value.name for value in outputs if value.type.tensor_type.elem_type not in LABEL_TYPES]
    require(len(scores) == 1, f"the model has {len(scores)} outputs of scores; it must have one")
    return scores[0]


def _refuse_external(model: ModelProto) -> None:
    inner = (attribute.t for node in model.graph.node for attribute in node.attribute)
    for tensor in (*model.graph.initializer, *inner):
        require(not tensor.data_location, "the model refers to external data; save it as one file")


def version_of(model: ModelProto) -> int:
    return max((opset.version for opset in model.opset_import if not opset.domain), default=0)


def _in_known_version(model: ModelProto) -> ModelProto:
    known = VERSIONS[""]
    if not version_of(model):
        model.opset_import.add(domain="", version=known[0])
    nearest = min(max(version_of(model), known[0]), known[-1])
    return model if nearest == version_of(model) else onnx.version_converter.convert_version(model, nearest)

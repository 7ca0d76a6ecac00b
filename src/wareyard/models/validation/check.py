"""Decides whether bytes are a model: a graph of allowed operators and numbers, and nothing else.

Every field is refused unless it is listed, and every name is fixed by position: the input is x, the
constants are c0, c1, ... and the computed values are v0, v1, ... So there is no place for text.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from wareyard.models.limits import (
    MAX_FIELDS,
    MAX_NODES,
    MAX_RANK,
    MAX_VALUES,
    ModelError,
    first_line,
    require,
)
from wareyard.models.validation import operators
from wareyard.models.validation.cost import measure
from wareyard.models.validation.wire import NOT_ONNX, count_fields

IR_VERSION = 10
GRAPH_NAME = "model"

_VALUE_FIELDS: dict[int, str] = {
    AttributeProto.FLOAT: "f",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INT: "i",
    AttributeProto.INTS: "ints",
    AttributeProto.STRING: "s",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSOR: "t",
}


class Facts(NamedTuple):
    inputs: int
    outputs: int
    flops: int
    rows_a_call: int


def check_graph(data: bytes) -> Facts:
    model = parse_exactly(data)
    try:
        versions = _check_header(model)
        _check_values(model.graph)
        inputs, outputs = _width(model.graph.input), _width(model.graph.output)
        onnx.checker.check_model(data)
        return Facts(inputs, outputs, *measure(model.graph, versions, inputs, outputs))
    except ModelError:
        raise
    except Exception as error:  # ONNX reports a malformed graph by many unrelated exceptions.
        raise ModelError(f"the model is not a valid ONNX graph: {first_line(error)}") from error


def parse_exactly(data: bytes) -> ModelProto:
    """A model of which `data` is the only way of writing."""
    model = parse(data)
    model.DiscardUnknownFields()
    # A field given twice, or a padded integer, would also hide bytes from the checks.
    require(model.SerializeToString() == data, "the model has unknown, repeated or reordered fields")
    return model


def parse(data: bytes) -> ModelProto:
    pickled = data[:1] == b"\x80" and data[-1:] == b"."
    require(not pickled, "the model is a pickle, which is never loaded; export it to ONNX")
    if len(data) > 2 * MAX_FIELDS:  # A field takes two bytes or more.
        count_fields(data)
    try:
        model = ModelProto.FromString(data)
    except Exception as error:  # The class depends on protobuf's implementation.
        raise ModelError(NOT_ONNX) from error
    require(model.HasField("graph"), NOT_ONNX)
    return model


def rows_of(name: str, width: int) -> onnx.ValueInfoProto:
    """The one way in which an input or an output is declared."""
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", width])


def constants(data: bytes) -> list[NDArray[Any]]:
    graph = parse(data).graph
    found = [numpy_helper.to_array(tensor) for tensor in graph.initializer]
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.TENSOR:
                found.append(numpy_helper.to_array(attribute.t))
            elif attribute.name == "support_vectors":
                found.append(np.array(attribute.floats, np.float32).reshape(_support_count(node) or 1, -1))
            elif attribute.type == AttributeProto.FLOATS:
                found.append(np.array(attribute.floats, np.float32))
            elif attribute.type == AttributeProto.INTS:
                found.append(np.array(attribute.ints, np.int64))
    return found


def _support_count(node: NodeProto) -> int:
    return sum(a.i + sum(a.ints) for a in node.attribute if a.name in ("n_supports", "vectors_per_class"))


def _only(message: Any, what: str, *allowed: str) -> None:
    for described, _ in message.ListFields():
        if described.name not in allowed:
            raise ModelError(f"{what} has the field {described.name}, which is not allowed")


def _check_header(model: ModelProto) -> dict[str, int]:
    _only(model, "the model", "ir_version", "opset_import", "graph")
    _only(model.graph, "the model's graph", "name", "node", "initializer", "input", "output")
    require(model.ir_version == IR_VERSION, f"the model's IR version must be {IR_VERSION}")
    require(model.graph.name == GRAPH_NAME, "the model's graph has a free-text name")
    for opset in model.opset_import:
        require(opset.domain in operators.VERSIONS, "the model imports a custom operator set")
        known = operators.VERSIONS[opset.domain]
        require(
            opset.version in known,
            f"the model uses operator set {opset.version}; {known[0]} to {known[-1]} are allowed",
        )
    versions = {opset.domain: opset.version for opset in model.opset_import}
    require(len(versions) == len(model.opset_import), "the model imports an operator set twice")
    return versions


def _width(declared: Any) -> int:
    require(len(declared) == 1, "the model must have one input and one output")
    dims = declared[0].type.tensor_type.shape.dim
    require(
        len(dims) == 2
        and 0 < dims[1].dim_value <= MAX_VALUES
        and declared[0] == rows_of(declared[0].name, dims[1].dim_value),
        "the model's input and output must be declared as float32 of shape (n, columns), and no more",
    )
    return dims[1].dim_value


def _check_values(graph: GraphProto) -> None:
    require(
        0 < len(graph.node) <= MAX_NODES and len(graph.initializer) <= MAX_NODES,
        f"the model must have between 1 and {MAX_NODES:,} operators, and no more constants than that",
    )
    for node in graph.node:
        _check_node(node)
    for tensor in graph.initializer:
        _check_tensor(tensor, "name")
    given = [tensor.name for tensor in graph.initializer]
    computed = [name for node in graph.node for name in node.output]
    require(
        [value.name for value in graph.input] == ["x"]
        and given == [f"c{i}" for i in range(len(given))]
        and computed == [f"v{i}" for i in range(len(computed))],
        "the model has free-text names; `export` rewrites a ready ONNX file without them",
    )
    needed = {value.name for value in graph.output}
    for node in reversed(graph.node):
        require(needed.intersection(node.output), f"the model has an unused {node.op_type} operator")
        needed.update(node.input)
    require(needed.issuperset(given), "the model has an unused tensor")


def check_operator(node: NodeProto) -> None:
    if operators.DOMAINS.get(node.op_type) != node.domain:
        raise ModelError(f"the model uses the operator {node.op_type[:40]!r}, which is not allowed")


def _check_node(node: NodeProto) -> None:
    check_operator(node)
    what = f"the model's {node.op_type} operator"
    _only(node, what, "op_type", "domain", "input", "output", "attribute")
    for attribute in node.attribute:
        require(attribute.type in _VALUE_FIELDS, f"{what} has a subgraph or another forbidden attribute")
        _only(attribute, what, "name", "type", _VALUE_FIELDS[attribute.type])
        # ONNX's checker refuses unknown attributes, but for those that it takes to be internal.
        require(not attribute.name.startswith("_"), f"{what} has an unknown attribute")
        if attribute.type == AttributeProto.TENSOR:
            _check_tensor(attribute.t)
        elif attribute.type in (AttributeProto.STRING, AttributeProto.STRINGS):
            words = attribute.strings or [attribute.s]
            known = attribute.name in operators.WORDED_ATTRIBUTES and operators.WORDS.issuperset(words)
            require(known, f"{what} holds free text")
        elif attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
            require(np.isfinite([attribute.f, *attribute.floats]).all(), f"{what} has a non-finite constant")


def _check_tensor(tensor: TensorProto, *also: str) -> None:
    require(not tensor.external_data and not tensor.data_location, "the model refers to external data")
    require(tensor.data_type in operators.ELEMENT_TYPES, "the model has a tensor of text or an unusual type")
    _only(tensor, "a tensor of the model", "dims", "data_type", "raw_data", *also)
    require(len(tensor.dims) <= MAX_RANK and min(tensor.dims, default=0) >= 0, "a tensor has a bad shape")
    values = np.frombuffer(tensor.raw_data, helper.tensor_dtype_to_np_dtype(tensor.data_type))
    require(np.isfinite(values.reshape(tuple(tensor.dims))).all(), "the model has a non-finite constant")

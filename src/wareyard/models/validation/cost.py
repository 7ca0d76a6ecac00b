"""Works out the shape of every tensor in a graph, and so its memory and its work, without running it."""

from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper

from wareyard.models.limits import MAX_FLOPS_A_ROW, MAX_RANK, MAX_ROWS_A_CALL, MAX_VALUES, require
from wareyard.models.validation import classical, operators

Shape = tuple[int, ...]

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
_NORMALISING = {"LayerNormalization", "LogSoftmax", "LpNormalization", "Softmax"}


def measure(graph: GraphProto, versions: dict[str, int], inputs: int, outputs: int) -> tuple[int, int]:
    """The flops for one row, and how many rows one call may be given."""
    walk = _Walk(graph, versions)
    one = walk.shapes(1, inputs)
    fed = _fed_by_input(graph)
    values = inputs + sum(prod(one[name]) for node in fed for name in node.output)
    _limit(values, MAX_VALUES, "values a row")
    # The rest is computed once, when the model is loaded: restoring rounded weights, for example.
    _limit(sum(prod(one[name]) for node in graph.node for name in node.output), 4 * MAX_VALUES, "values")
    _limit(sum(walk.flops(node, one) for node in graph.node), MAX_FLOPS_A_ROW, "flops a row")

    rows_a_call = min(MAX_VALUES // values, MAX_ROWS_A_CALL)
    rows = max(rows_a_call, 2)
    many = walk.shapes(rows, inputs)
    for node in fed:
        in_step = all(prod(many[name]) == rows * prod(one[name]) for name in node.output)
        alone = in_step and walk.normalised(node, one) == walk.normalised(node, many)
        require(alone, f"the model's {node.op_type} operator mixes rows: each must be scored alone")
    result = graph.output[0].name
    require(
        (one[result], many[result]) == ((1, outputs), (rows, outputs)),
        "the model's output has not the declared shape",
    )
    return sum(walk.flops(node, one) for node in fed), rows_a_call


def _limit(count: int, limit: int, what: str) -> None:
    require(count <= limit, f"the model computes {count:,} {what}; the limit is {limit:,}")


def _fed_by_input(graph: GraphProto) -> list[NodeProto]:
    fed, values = [], {"x"}
    for node in graph.node:
        if values.intersection(node.input):
            fed.append(node)
            values.update(node.output)
    return fed


class _Walk:
    def __init__(self, graph: GraphProto, versions: dict[str, int]) -> None:
        self._graph = graph
        self._versions = versions
        # The constants that can be axes, pads or shapes. Handing ONNX the weights would copy them.
        self._small = {t.name: t for t in graph.initializer if prod(t.dims) <= 1024 and _is_integer(t)}
        self._classical: dict[str, classical.Effect] = {}

    def shapes(self, rows: int, inputs: int) -> dict[str, Shape]:
        types = {t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in self._graph.initializer}
        types["x"] = helper.make_tensor_type_proto(TensorProto.FLOAT, (rows, inputs))
        shapes = {t.name: tuple(t.dims) for t in self._graph.initializer} | {"x": (rows, inputs)}
        for node in self._graph.node:
            if node.op_type in classical.RULES:
                types |= self._infer_classical(node, shapes[node.input[0]])
            elif node.op_type == "ArrayFeatureExtractor":  # ONNX gives up on indices that are not a list.
                table, indices = node.input
                picked = (*(shapes[table][:-1] or (1,)), prod(shapes[indices]))
                types[node.output[0]] = helper.make_tensor_type_proto(
                    types[table].tensor_type.elem_type, picked
                )
            else:
                types |= self._infer(node, types)
            for name in node.output:
                shapes[name] = _known_shape(node, types.get(name, TypeProto()))
        return shapes

    def flops(self, node: NodeProto, shapes: dict[str, Shape]) -> int:
        given = [shapes[name] for name in node.input if name]
        made = prod(shapes[node.output[0]])
        if node.op_type in classical.RULES:
            return given[0][0] * self._classical[node.output[0]].flops
        if node.op_type == "MatMul":
            return 2 * made * given[0][-1]
        if node.op_type == "Gemm":
            return 2 * prod(given[0]) * shapes[node.output[0]][1]
        if node.op_type == "Conv":
            return 2 * made * prod(given[1][1:])
        if node.op_type in ("AveragePool", "MaxPool"):
            return made * prod(_attributes(node)["kernel_shape"])
        return max(made, prod(given[0])) * max(len(given) - 1, 1)

    def normalised(self, node: NodeProto, shapes: dict[str, Shape]) -> int:
        """How many values the operator normalises together."""
        if node.op_type not in _NORMALISING:
            return 1
        # Until version 13, a softmax took all axes from its own onwards, and began at the second.
        old = self._versions[""] < 13 and node.op_type.endswith("Softmax")
        shape, axis = shapes[node.input[0]], _attributes(node).get("axis", 1 if old else -1)
        return prod(shape[axis:]) if old or node.op_type == "LayerNormalization" else shape[axis]

    def _infer(self, node: NodeProto, types: dict[str, TypeProto]) -> dict[str, TypeProto]:
        return onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, self._versions[node.domain], node.domain),
            node,
            {name: types[name] for name in node.input if name},
            {name: self._small[name] for name in node.input if name in self._small},
            opset_imports=[helper.make_opsetid(*opset) for opset in self._versions.items()],
        )

    def _infer_classical(self, node: NodeProto, given: Shape) -> dict[str, TypeProto]:
        require(len(given) == 2, f"the model's {node.op_type} operator must be given a matrix")
        rows, columns = given
        if node.output[0] not in self._classical:
            self._classical[node.output[0]] = classical.RULES[node.op_type](_tables(node), columns)
        effect = self._classical[node.output[0]]
        require(effect.columns == columns, f"the model's {node.op_type} operator mixes rows")
        *labels, scores = node.output
        return {name: helper.make_tensor_type_proto(TensorProto.INT64, (rows,)) for name in labels} | {
            scores: helper.make_tensor_type_proto(TensorProto.FLOAT, (rows, effect.width))
        }


def _is_integer(tensor: TensorProto) -> bool:
    return tensor.data_type in (TensorProto.INT32, TensorProto.INT64)


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _tables(node: NodeProto) -> dict[str, Any]:
    """Its attributes, with lists of integers as arrays."""
    return {
        each.name: np.array(each.ints, np.int64)
        if each.type == each.INTS
        else helper.get_attribute_value(each)
        for each in node.attribute
    }


def _known_shape(node: NodeProto, inferred: TypeProto) -> Shape:
    tensor = inferred.tensor_type
    shape = tuple(dim.dim_value for dim in tensor.shape.dim)
    what = f"the model's {node.op_type} operator"
    require(
        tensor.HasField("shape") and len(shape) <= MAX_RANK and min(shape, default=1) > 0,
        f"{what} makes a tensor that is empty, or whose size cannot be known beforehand",
    )
    require(tensor.elem_type in operators.ELEMENT_TYPES, f"{what} makes text or an unusual type")
    # The lowest integer divided by -1 traps in the processor, which would end the whole process.
    require(node.op_type != "Div" or tensor.elem_type in _FLOATS, f"{what} divides integers")
    require(prod(shape) < 2**48, f"{what} makes a tensor that would not fit in memory")
    return shape

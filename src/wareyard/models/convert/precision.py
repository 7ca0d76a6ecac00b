"""Stores a model's weights in fewer bits. The result is an ordinary model that computes in float32."""

from typing import Literal

import numpy as np
from onnx import numpy_helper

from wareyard.base import Floats
from wareyard.models.graph import Graph
from wareyard.models.model import Model
from wareyard.models.validation.check import parse

# Below this, the operators that restore a tensor would take more bytes than are saved.
MIN_VALUES = 64


def reduce(model: Model, precision: Literal["float16", "int8"]) -> Model:
    """Rounds each large weight tensor. Tables inside tree, linear and SVM operators are left as they are."""
    source = parse(model.onnx)
    graph = Graph(model.inputs)
    graph.version = next(opset.version for opset in source.opset_import if not opset.domain)
    store = _halved if precision == "float16" else _quantised
    names = {"": "", Graph.INPUT: Graph.INPUT}
    for tensor in source.graph.initializer:
        values = numpy_helper.to_array(tensor)
        large = values.dtype == np.float32 and values.size >= MIN_VALUES
        names[tensor.name] = store(graph, values) if large else graph.constant(values, values.dtype)
    for node in source.graph.node:
        made = graph.node(
            node.op_type, [names[name] for name in node.input], node.attribute, len(node.output)
        )
        names.update(zip(node.output, made, strict=True))
    return graph.finish(names[source.graph.output[0].name], model.outputs)


def _halved(graph: Graph, values: Floats) -> str:
    if np.abs(values).max() > np.finfo(np.float16).max:
        return graph.constant(values)
    return graph.cast(graph.constant(values, np.float16))


def _quantised(graph: Graph, values: Floats) -> str:
    """Whole numbers from -127 to 127, times a scale for each slice along whichever end is the shorter."""
    if values.ndim < 2:  # Biases and statistics are few, and their sizes differ too much for one scale.
        return _halved(graph, values)
    others = range(1, values.ndim) if values.ndim > 2 or len(values) < values.shape[1] else [0]
    largest = np.abs(values).max(axis=tuple(others), keepdims=True)
    scale = np.maximum(largest / 127, np.finfo(np.float32).tiny)
    steps = graph.constant(np.rint(values / scale), np.int8)
    return graph.op("Mul", graph.cast(steps), graph.constant(scale))

"""Traces an ONNX classifier's label output back to where it is picked, and to the list of its classes."""

from typing import Any, NamedTuple

from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from wareyard.models.limits import MAX_NODES

LABEL_TYPES = (TensorProto.INT32, TensorProto.INT64, TensorProto.STRING, TensorProto.BOOL)

_RESHAPING = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}


class Label(NamedTuple):
    value: str  # the name of each row's class in the graph
    classes: list[Any] | None  # of the scores' columns
    spelt: bool  # whether `value` holds the class itself, and not its number


def label_of(graph: GraphProto) -> Label | None:
    """None if the graph has no output of labels."""
    outputs = [value.name for value in graph.output if value.type.tensor_type.elem_type in LABEL_TYPES]
    if not outputs:
        return None
    makers = {name: node for node in graph.node for name in node.output}
    name = outputs[0]
    for _ in range(MAX_NODES):
        if name not in makers or makers[name].op_type not in _RESHAPING:
            break
        name = makers[name].input[0]
    node = makers.get(name, NodeProto())
    if listed := _listed(node):
        return Label(name, listed, spelt=True)
    if node.op_type in ("ArrayFeatureExtractor", "Gather") and (table := _table(graph, node.input[0])):
        return Label(node.input[1], table, spelt=False)
    if node.op_type in ("CategoryMapper", "LabelEncoder") and (table := _mapped(node)):
        return Label(node.input[0], table, spelt=False)
    return Label(name, _zipped(graph), spelt=False)


def classes_in(graph: GraphProto) -> list[Any] | None:
    """The labels of the scores' columns. A classifier inside an ensemble has others, which do not count."""
    if label := label_of(graph):
        return label.classes
    return _zipped(graph) or next(filter(None, map(_listed, reversed(graph.node))), None)


def _zipped(graph: GraphProto) -> list[Any] | None:
    return next((_listed(node) for node in graph.node if node.op_type == "ZipMap"), None)


def _listed(node: NodeProto, prefix: str = "classlabels_") -> list[Any]:
    lists = (helper.get_attribute_value(each) for each in node.attribute if each.name.startswith(prefix))
    return [_decoded(value) for values in lists for value in values]


def _mapped(node: NodeProto) -> list[Any] | None:
    numbers = _listed(node, "keys_") or _listed(node, "cats_int64s")
    labels = _listed(node, "values_") or _listed(node, "cats_strings")
    return labels if numbers == list(range(len(labels))) else None


def _table(graph: GraphProto, name: str) -> list[Any] | None:
    tensors = [tensor for tensor in graph.initializer if tensor.name == name]
    tensors += [
        node.attribute[0].t for node in graph.node if node.op_type == "Constant" and name in node.output
    ]
    readable = [tensor for tensor in tensors if tensor.data_type and not tensor.data_location]
    return list(map(_decoded, numpy_helper.to_array(readable[0]).ravel().tolist())) if readable else None


def _decoded(label: Any) -> Any:
    return label.decode(errors="replace") if isinstance(label, bytes) else label

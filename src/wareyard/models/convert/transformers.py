"""Converters for skl2onnx, of the transformers that its own give other values than scikit-learn does."""

import copy
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper

from wareyard.base import Floats

_FLOAT, _DOUBLE, _INTEGER = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64


class _Nodes:
    """Adds operators to the graph that skl2onnx is building. `element` is the type of a step's input."""

    def __init__(self, scope: Any, container: Any, element: int) -> None:
        self._scope, self._container, self.element = scope, container, element

    def constant(self, values: Any, element: int) -> str:
        name: str = self._scope.get_unique_variable_name("constant")
        array = np.asarray(values, helper.tensor_dtype_to_np_dtype(element))
        self._container.add_initializer(name, element, array.shape, array.ravel())
        return name

    def op(self, kind: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or self._scope.get_unique_variable_name("value")
        name = self._scope.get_unique_operator_name(kind)
        self._container.add_node(kind, list(inputs), output, name=name, **attributes)
        return output

    def pick(self, rows: str, columns: Any) -> str:
        return self.op("Gather", rows, self.constant(columns, _INTEGER), axis=1)

    def cast(self, value: str, element: int) -> str:
        return self.op("Cast", value, to=element)

    def pooled(self, flags: str, weights: Floats, biases: Floats) -> str:
        product = self.op("MatMul", self.cast(flags, _FLOAT), self.constant(weights, _FLOAT))
        return self.op("Add", product, self.constant(biases, _FLOAT))


_Write: TypeAlias = Callable[[_Nodes, str, Any], str]


def converters(to_the_last_bit: bool) -> dict[str, Any]:
    """The arguments of `convert_sklearn` that put these converters in place of its own."""
    from sklearn import preprocessing as steps

    own: dict[type, _Write] = {
        steps.OneHotEncoder: _one_hot,
        steps.Binarizer: _flags,
        steps.KBinsDiscretizer: _bins,
    }
    if to_the_last_bit:
        own |= {steps.PolynomialFeatures: _products, steps.RobustScaler: _robustly_scaled}
    return {
        "custom_conversion_functions": {kind: partial(_convert, write) for kind, write in own.items()},
        "custom_shape_calculators": dict.fromkeys(own, _shape),
    }


def _shape(operator: Any) -> None:
    width = len(operator.raw_operator.get_feature_names_out())
    operator.outputs[0].type = type(operator.inputs[0].type)([None, width])


def _convert(write: _Write, scope: Any, operator: Any, container: Any) -> None:
    (rows,), (result,) = operator.input_full_names, operator.output_full_names
    nodes = _Nodes(scope, container, operator.inputs[0].type.to_onnx_type().tensor_type.elem_type)
    nodes.op("Cast", write(nodes, rows, operator.raw_operator), output=result, to=nodes.element)


def _flags(nodes: _Nodes, rows: str, binarizer: Any) -> str:
    """skl2onnx's counts a value on the threshold as above it."""
    return nodes.op("Greater", rows, nodes.constant(binarizer.threshold, nodes.element))


def _bins(nodes: _Nodes, rows: str, discretizer: Any) -> str:
    """skl2onnx's rounds the edges, on which many values lie."""
    from scipy.linalg import block_diag

    # Each column has an edge that no value is below, so that a column of one bin needs no exception.
    edges = [np.append(-np.finfo(float).max, each[1:-1]) for each in discretizer.bin_edges_]
    codes = [
        np.arange(len(each))[:, None] if discretizer.encode == "ordinal" else np.eye(len(each))
        for each in edges
    ]
    steps = block_diag(*(np.diff(code, axis=0, prepend=0) for code in codes))
    picked = nodes.pick(rows, np.repeat(np.arange(len(edges)), list(map(len, edges))))
    below = nodes.op("Less", nodes.cast(picked, _DOUBLE), nodes.constant(np.concatenate(edges), _DOUBLE))
    return nodes.pooled(below, -steps, steps.sum(axis=0))


def _products(nodes: _Nodes, rows: str, polynomial: Any) -> str:
    """Multiplied in scikit-learn's order, from the last factor to the first. A column of ones fills up."""
    count, degree = polynomial.n_features_in_, max(polynomial.powers_.sum(axis=1).max(), 1)
    factors = [
        np.repeat(np.arange(count + 1), [*powers, degree - powers.sum()]) for powers in polynomial.powers_
    ]
    padded = nodes.op("Pad", rows, nodes.constant([0, 0, 0, 1], _INTEGER), nodes.constant(1, nodes.element))
    return reduce(
        partial(nodes.op, "Mul"), (nodes.pick(padded, each) for each in np.transpose(factors)[::-1])
    )


def _robustly_scaled(nodes: _Nodes, rows: str, scaler: Any) -> str:
    """It divides in float64, even where it was fitted on float32."""
    if scaler.with_centering:
        rows = nodes.op("Sub", rows, nodes.constant(scaler.center_, nodes.element))
    if scaler.with_scaling:
        rows = nodes.op("Div", nodes.cast(rows, _DOUBLE), nodes.constant(scaler.scale_, _DOUBLE))
    return rows


def _one_hot(nodes: _Nodes, rows: str, encoder: Any) -> str:
    """skl2onnx's cuts each value to a whole number, and knows nothing of infrequent categories.

    A value that the encoder has not seen gives zeros, or counts as infrequent if the encoder says so.
    """
    pairs, pooling = _categories(encoder)
    columns, values = zip(*pairs, strict=True)
    # Rows are always finite, so the category of missing values is one that nothing equals.
    finite = np.nan_to_num(np.array(values, np.float32), nan=float(np.finfo(np.float32).max))
    picked = nodes.pick(rows if nodes.element == _FLOAT else nodes.cast(rows, _FLOAT), columns)
    flags = nodes.op("Equal", picked, nodes.constant(finite, _FLOAT))
    return flags if pooling is None else nodes.pooled(flags, *pooling)


def _categories(encoder: Any) -> tuple[list[tuple[int, float]], tuple[Floats, Floats] | None]:
    """The (column, value) pairs to test for, and the affine map that pools the infrequent ones, if any."""
    count = len(encoder.categories_)
    dropped = [None] * count if encoder.drop_idx_ is None else encoder.drop_idx_
    rare = getattr(encoder, "infrequent_categories_", [None] * count)
    pairs = [
        (column, float(value))
        for column, values in enumerate(encoder.categories_)
        for place, value in enumerate(values)
        if place != dropped[column] or rare[column] is not None
    ]
    if all(each is None for each in rare):
        return pairs, None

    # The encoder itself says what each value adds to the code of a row that is unknown throughout.
    unknown = np.array([2 * np.nanmax(np.abs(values.astype(float))) + 1 for values in encoder.categories_])
    rows = np.tile(unknown, (len(pairs) + 1, 1))
    for place, (column, value) in enumerate(pairs):
        rows[place, column] = value
    twin = copy.copy(encoder)
    twin.handle_unknown = "ignore" if encoder.handle_unknown == "error" else encoder.handle_unknown
    twin.sparse_output = False
    codes = np.asarray(twin.transform(rows), np.float32)
    return pairs, (codes[:-1] - codes[-1], codes[-1])

"""Converts scikit-learn's OneHotEncoder by exact comparison.

skl2onnx's own converter cuts each value to a whole number first. That refuses standardised columns, and gives
a specification's points, which lie between the categories, other scores than the original does.
"""

from typing import Any

import numpy as np
from onnx import TensorProto


def convert_one_hot(scope: Any, operator: Any, container: Any) -> None:
    """A value that the encoder has not seen gives zeros."""
    encoder = operator.raw_operator
    dropped = [None] * len(encoder.categories_) if encoder.drop_idx_ is None else encoder.drop_idx_
    kept = [
        (column, float(value))
        for column, (values, drop) in enumerate(zip(encoder.categories_, dropped, strict=True))
        for place, value in enumerate(values)
        if place != drop
    ]
    columns, values = zip(*kept, strict=True)
    places, categories, picked, equal = map(scope.get_unique_variable_name, ("at", "of", "picked", "equal"))
    container.add_initializer(places, TensorProto.INT64, [len(kept)], columns)
    # Rows are always finite, so the category of missing values is one that nothing equals.
    finite = np.nan_to_num(np.array(values, np.float32), nan=float(np.finfo(np.float32).max))
    container.add_initializer(categories, TensorProto.FLOAT, [len(kept)], finite)
    (rows,), name = operator.input_full_names, scope.get_unique_operator_name
    container.add_node("Gather", [rows, places], picked, name=name("Gather"), axis=1)
    container.add_node("Equal", [picked, categories], equal, name=name("Equal"))
    container.add_node("Cast", equal, operator.output_full_names, name=name("Cast"), to=TensorProto.FLOAT)

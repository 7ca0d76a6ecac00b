"""The scenario's metric, which may be a researcher's function. Only the scorer calls it."""

import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.scenarios.config.metric import FROM_PYTHON, built_in
from wareyard.scenarios.data.features.schema import FeatureSchema
from wareyard.scenarios.market.metrics import Metric, Predicted, metric_named
from wareyard.scenarios.market.saved import typed_classes
from wareyard.scenarios.plugins.code import Plugin


def make_metric(
    setting: str | None, schema: FeatureSchema, plugin: Plugin[Any] | None, given: Callable[..., Any] | None
) -> Metric:
    """`plugin` is the file that the setting names, and `given` the function that was passed in its place."""
    if plugin:
        return _own(plugin.function(), plugin, schema)
    if given and setting:
        return _own(given, Plugin("python", setting.removeprefix(FROM_PYTHON), "", {}), schema)
    name = None if setting is None else built_in(setting)
    if setting and not name:
        raise InputError(
            f"metric {setting!r} stands for a function that was passed in Python. Pass it again."
        )
    return metric_named(name, len(schema.classes) or None)


def _own(function: Callable[..., Any], plugin: Plugin[Any], schema: FeatureSchema) -> Metric:
    """It gets copies, in the table's own terms: its class labels, or its values with no offset taken off."""
    labels = np.array(typed_classes(schema.classes))
    with plugin.blamed():
        probabilistic = "probabilities" in inspect.signature(function).parameters
    if probabilistic and not schema.classes:
        raise InputError(f"The metric {plugin} takes `probabilities`, and this task is regression.")

    def spelt(values: Floats | Ints) -> Any:
        return labels[values.astype(int)] if schema.classes else values.astype(np.float64) + schema.offset

    def measure(y: Floats | Ints, predicted: Predicted) -> float:
        more = {"probabilities": np.array(predicted.shares)} if probabilistic else {}
        with plugin.blamed():
            loss = function(spelt(y), spelt(predicted.values), **more)
            if loss is not None and not isinstance(loss, Real):
                raise InputError(f"a metric must give one number, and not this {type(loss).__name__}.")
            return math.nan if loss is None else float(loss)

    return Metric(None, str(plugin), len(schema.classes) or None, measure, probabilistic)

"""Opens scikit-learn's wrappers, which the converter either lacks or cannot see LightGBM inside."""

import copy
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from wareyard.base import Floats


def is_a(estimator: Any, module: str, *names: str) -> bool:
    """`isinstance` without an import: an object of a library's class means that the library is loaded."""
    return module in sys.modules and isinstance(
        estimator, tuple(getattr(sys.modules[module], n) for n in names)
    )


def steps_of(estimator: Any, as_fitted: bool = False) -> list[Any]:
    """The fitted steps that rows pass through, with each search replaced by its winner.

    Unless `as_fitted`, they are for the converter, and pick their columns by position.
    """
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return []
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_, as_fitted)
    if is_a(estimator, "sklearn.pipeline", "Pipeline"):
        return [step for _, part in estimator.steps for step in steps_of(part, as_fitted)]
    by_position = is_a(estimator, "sklearn.compose", "ColumnTransformer") and not as_fitted
    return [_by_position(estimator) if by_position else estimator]


def chained(steps: list[Any]) -> Any:
    from sklearn.pipeline import Pipeline

    return steps[0] if len(steps) == 1 else Pipeline([(f"step{i}", step) for i, step in enumerate(steps)])


def parts_of(value: Any) -> Iterator[Any]:
    """Every estimator and booster in it, however deeply nested, from the first step to the last."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        for each in value.ravel() if isinstance(value, np.ndarray) else value:
            yield from parts_of(each)
    elif is_a(value, "lightgbm", "Booster"):
        yield value
    elif is_a(value, "sklearn.base", "BaseEstimator"):
        yield value
        yield from parts_of(list(vars(value).values()))


def categories_of(estimator: Any) -> dict[int, Floats]:
    """For each column that goes straight to a one-hot encoder, the values that the encoder knows."""
    if not is_a(estimator, "sklearn.base", "BaseEstimator"):
        return {}
    first = steps_of(estimator)[0]
    if is_a(first, "sklearn.compose", "ColumnTransformer"):
        inner = ((categories_of(part), places) for _, part, places in first.transformers_ if len(places))
        return {places[column]: values for known, places in inner for column, values in known.items()}
    if not is_a(first, "sklearn.preprocessing", "OneHotEncoder"):
        return {}
    known = (np.asarray(values, np.float64) for values in first.categories_)
    return {
        column: finite for column, values in enumerate(known) if len(finite := values[np.isfinite(values)])
    }


def _by_position(fitted: Any) -> Any:
    """A copy that picks columns by their places, because a graph's one input has no names."""
    places = fitted._transformer_to_input_indices  # names, masks and slices, as scikit-learn resolved them
    twin = copy.copy(fitted)
    twin.transformers_ = [
        (name, chained(steps) if (steps := steps_of(part)) else part, places[name])
        for name, part, _ in fitted.transformers_
    ]
    return twin

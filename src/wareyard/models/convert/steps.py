"""Opens scikit-learn's wrappers, which the converter either lacks or cannot see LightGBM inside."""

import copy
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline


def steps_of(estimator: Any) -> list[Any]:
    """The fitted steps that rows pass through, with each search replaced by its winner."""
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return []
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return [step for _, part in estimator.steps for step in steps_of(part)]
    return [_by_position(estimator) if isinstance(estimator, ColumnTransformer) else estimator]


def chained(steps: list[Any]) -> Any:
    return steps[0] if len(steps) == 1 else Pipeline([(f"step{i}", step) for i, step in enumerate(steps)])


def _by_position(fitted: ColumnTransformer) -> ColumnTransformer:
    """A copy that picks columns by their places, because a graph's one input has no names."""
    places = fitted._transformer_to_input_indices  # names, masks and slices, as scikit-learn resolved them
    twin = copy.copy(fitted)
    twin.transformers_ = [
        (name, chained(steps) if (steps := steps_of(part)) else part, places[name])
        for name, part, _ in fitted.transformers_
    ]
    return twin

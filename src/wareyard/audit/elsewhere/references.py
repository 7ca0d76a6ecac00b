"""Reference models for a model that no scenario describes: clones of it, a named learner's, or stand-ins."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from wareyard.audit.attacks.learners import Imitation, Learners, fitter
from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.models.convert.steps import is_a, parts_of
from wareyard.models.foreign import as_model
from wareyard.models.limits import first_line
from wareyard.models.model import Model
from wareyard.models.training.learners import Estimator, Private, resolve
from wareyard.scenarios.data.dataset import FeatureSchema


class Chosen(Learners):
    """One learner whatever the model's form, or else the stand-ins. Each fit is a step of progress.

    `exact` says that its losses are on the model's own scale.
    """

    def __init__(
        self, learner: Imitation | None, exact: bool, schema: FeatureSchema, advance: Callable[[], None]
    ) -> None:
        super().__init__((), len(schema.columns), len(schema.classes) or None)
        self._learner, self._exact = learner, exact
        self._counted = cache(lambda each: _counted(each, advance))

    def nearest(self, form: frozenset[str]) -> list[Imitation]:
        found = [self._learner] if self._learner else super().nearest(form)
        return [self._counted(each) for each in found]

    def is_exact(self, learner: Imitation, form: frozenset[str]) -> bool:
        return self._exact


def _counted(learner: Imitation, advance: Callable[[], None]) -> Imitation:
    def fit(X: Floats, y: Floats | Ints, rng: np.random.Generator) -> Model:
        model = learner.fit(X, y, rng)
        advance()
        return model

    return replace(learner, fit=fit)


def can_clone(estimator: Any) -> bool:
    """A frozen estimator is its own clone, and learns nothing from other rows."""
    frozen = any(is_a(part, "sklearn.frozen", "FrozenEstimator") for part in parts_of(estimator))
    return hasattr(estimator, "get_params") and hasattr(estimator, "fit") and not frozen


def named(learner: Any, schema: FeatureSchema, labels: list[Any] | None) -> Imitation:
    """From a built-in learner's name, an import path, or an estimator."""
    if not isinstance(learner, str):
        if not can_clone(learner):
            raise InputError(
                "learner must be a name such as 'lightgbm', an import path, or a scikit-learn estimator, "
                f"and not {type(learner).__name__}."
            )
        return clones(learner, schema, labels)
    resolved = Estimator(learner) if "." in learner else resolve(learner)
    if isinstance(resolved, Private):
        raise InputError(f"The learner {learner!r} works only in a run. Name 'linear' or 'network'.")
    return Imitation(learner, fitter(resolved, len(schema.classes) or None))


def clones(estimator: Any, schema: FeatureSchema, labels: list[Any] | None) -> Imitation:
    """They are fitted on the original's column names and `labels`, to which its settings may refer."""
    import pandas
    from sklearn.base import clone

    names = getattr(estimator, "feature_names_in_", schema.columns)
    by_name = hasattr(estimator, "feature_names_in_") or not hasattr(estimator, "n_features_in_")

    def fit(X: Floats, y: Floats | Ints, rng: np.random.Generator) -> Model:
        rows = X.astype(np.float64)
        try:
            twin = clone(estimator)
            seeds = (name for name in twin.get_params() if name.endswith("random_state"))
            twin.set_params(**dict.fromkeys(seeds, int(rng.integers(2**31))))
            with warnings.catch_warnings(action="ignore"):  # The user has seen them once already.
                twin.fit(
                    pandas.DataFrame(rows, columns=list(names)) if by_name else rows,
                    y if labels is None else np.array(labels)[y.astype(int)],
                )
        except Exception as error:  # The user's own `fit` may raise anything.
            raise InputError(f"it cannot be fitted: {first_line(error)}") from error
        model = as_model(twin, X, labels)
        if model.outputs != (len(schema.classes) or 1):
            raise InputError("it is a regressor, and the model is a classifier")
        return model

    return Imitation(type(estimator).__name__, fit)

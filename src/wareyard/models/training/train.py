"""Trains a learner. ONNX is imported on first use, so a process that trains nothing does not pay for it."""

from typing import NamedTuple

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.methods.privacy.curator import Curator
from wareyard.models.model import Model
from wareyard.models.training.learners import DeveloperLearner, Private, resolve


class Allowance(NamedTuple):
    """The μ that was bought for a private learner, and the public guess at a row's distance from zero."""

    mu: float
    radius: float


class TooFewRows(InputError):
    """The noise that a private learner must add hides even the size of its targets."""


def train(
    learner: str | DeveloperLearner,
    X: Floats,
    y: Floats | Ints,
    classes: int | None,
    rng: np.random.Generator,
    allowance: Allowance | None = None,
) -> Model:
    """A model with a score for each of `classes`, seen in y or not; with None, a regressor.

    The model depends on the arguments alone. Rows that all have one label give a constant model, unless
    the learner is private: that one needs an `allowance`, and may raise `TooFewRows`.
    """
    from wareyard.models.training.fitting import fit
    from wareyard.models.training.private import graph_of, train_privately

    X = np.asarray(X, np.float32)
    if X.ndim != 2 or X.size == 0 or np.shape(y) != X.shape[:1]:
        raise InputError(f"cannot train on rows of shape {X.shape} with labels of shape {np.shape(y)}")
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise InputError("cannot train on missing or infinite values")
    if classes is not None and not np.isin(y, np.arange(classes)).all():
        raise InputError(f"class labels must be whole numbers from 0 to {classes - 1}")
    resolved = resolve(learner)
    if not isinstance(resolved, Private):
        return fit(resolved, X, np.asarray(y), classes, rng)
    if allowance is None:
        raise InputError(f"the learner {resolved.kind!r} needs privacy.epsilon")
    curator = Curator(allowance.mu, rng)
    trained = train_privately(resolved, X, np.asarray(y), classes, allowance.radius, curator, rng)
    if trained is None:
        raise TooFewRows(f"{len(X):,} rows are too few to find the target's scale within the budget")
    return graph_of(trained, classes is not None)

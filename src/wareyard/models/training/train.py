"""Trains a learner. ONNX is imported on first use, so a process that trains nothing does not pay for it."""

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.models.model import Model
from wareyard.models.training.learners import Learner, resolve


def train(
    learner: str | Learner, X: Floats, y: Floats | Ints, classes: int | None, rng: np.random.Generator
) -> Model:
    """A model with a score for each of `classes`, seen in y or not; with None, a regressor.

    The model depends on the arguments alone. Rows that all have one label give a constant model.
    """
    from wareyard.models.training.fitting import fit

    X = np.asarray(X, np.float32)
    if X.ndim != 2 or X.size == 0 or np.shape(y) != X.shape[:1]:
        raise InputError(f"cannot train on rows of shape {X.shape} with labels of shape {np.shape(y)}")
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise InputError("cannot train on missing or infinite values")
    if classes is not None and not np.isin(y, np.arange(classes)).all():
        raise InputError(f"class labels must be whole numbers from 0 to {classes - 1}")
    return fit(resolve(learner), X, np.asarray(y), classes, rng)

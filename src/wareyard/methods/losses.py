"""The paper's two losses: the error rate, and the root of the mean squared error."""

import numpy as np

from wareyard.base import Floats, Ints

# What a model is taken to predict where it fails. It is no class, and farther off than any target.
NO_ANSWER = -1e30


def decisions(scores: Floats, classifying: bool) -> Floats:
    """For each row of a model's scores, the class that it picks or the value that it predicts."""
    return scores.argmax(axis=1).astype(np.float32) if classifying else scores[:, 0]


def weighted_loss(
    predicted: Floats, truth: Floats | Ints, weights: Floats | float, classifying: bool
) -> Floats:
    """The loss along the last axis, under weights that sum to 1. With β for the weights it is ELSI's Eq. 5.

    RMSE is not a mean of pointwise losses, so the root is taken after the weighted sum.
    """
    if classifying:
        return ((predicted != truth) * weights).sum(axis=-1)
    return np.sqrt((np.subtract(predicted, truth, dtype=np.float64) ** 2 * weights).sum(axis=-1))

"""The linear scorer of HMR's Theorem 1: raw scores, calibrated by adding and subtracting the example."""

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.hmr.margin import additive_update
from wareyard.models.model import Model
from wareyard.models.training.learners import Linear


class AdditiveScorer:
    """Starts from logistic regression's logits. The bias is the weight of one more input, always 1."""

    def __init__(self, settings: Linear, X: Floats, y: Ints, step: float) -> None:
        self._step = step
        self._weights: Floats = np.zeros((X.shape[1] + 1, 1))
        if y.any():
            fitted = settings.logistic(X.astype(np.float64), y)
            weights = np.vstack([fitted.coef_.T, fitted.intercept_])
            self._weights = weights if weights.shape[1] > 1 else weights * [-0.5, 0.5]

    def update(self, x: Floats, raised: int | None, lowered: int | None) -> None:
        """The row is scaled to ‖x‖ = 1, as the theorem assumes."""
        x = np.append(x, 1.0)
        self._weights = additive_update(self._weights, x / np.linalg.norm(x), raised, lowered, self._step)

    def model(self) -> Model:
        from wareyard.models.graph import dense_model

        return dense_model([(self._weights[:-1], self._weights[-1])], softmax=False)

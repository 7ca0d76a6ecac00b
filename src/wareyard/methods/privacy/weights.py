"""Noise for a user's answers to anchors, at a cost that does not grow with their number.

The user's embedding μ̂ is a function, and replacing one of its m rows moves it by at most √2/m in the
kernel's norm. Adding σ times a Gaussian process with the same kernel makes the *whole function* private
(Hall, Rinaldo and Wasserman, 2013). Every inner product with an anchor is then post-processing, however
many anchors there are and however the market chooses them. The process is drawn lazily: the noise for
each new anchor is conditioned on the noise already drawn.
"""

import math
from collections.abc import Sequence

import numpy as np

from wareyard.base import Floats
from wareyard.methods.privacy.gaussian import Gaussian
from wareyard.methods.rkme.kernel import squared_distances
from wareyard.methods.rkme.specification import Specification

# The share of a visit's cost that hides ‖μ̂‖², which ζ needs and the weights do not.
_NORM_SHARE = 0.2
# Independent noise on top of the process. It keeps repeated anchors from making the covariance singular,
# and covers the rounding of the exact inner products.
_JITTER = 1e-6


class VisitNoise:
    """One query without noise."""

    norm_noise = 0.0
    """To be added to ‖μ̂‖²."""

    def noise(self, anchors: Sequence[Specification]) -> Floats:
        """To be added to ⟨μ̂, anchor⟩, for anchors that this visit has not met before."""
        return np.zeros(len(anchors))


class GaussianVisitNoise(VisitNoise):
    """One query whose answers are μ-private, all its rounds together."""

    def __init__(self, rows: int, gamma: float, mu: float, rng: np.random.Generator) -> None:
        self._gamma = gamma
        self._rng = np.random.default_rng(rng.integers(2**63, size=4))
        self._process = Gaussian(math.sqrt(2) / rows, mu * math.sqrt(1 - _NORM_SHARE))
        # One row is in 2(m − 1) of the m² kernel values that ‖μ̂‖² averages, and each lies in [0, 1].
        norm = Gaussian(2 / rows, mu * math.sqrt(_NORM_SHARE))
        # ζ serves as an upper bound. Leaning upward keeps noise from ending a descent with a false ζ of 0.
        self.norm_noise = float(norm.noise(1, self._rng)[0]) + 2 * norm.sigma
        self._anchors: list[Specification] = []
        self._gram = np.zeros((0, 0))
        self._draws: Floats = np.zeros(0)

    def noise(self, anchors: Sequence[Specification]) -> Floats:
        if not anchors:
            return np.zeros(0)
        known = len(self._anchors)
        self._anchors += anchors
        self._extend_gram(known)
        self._draws = np.concatenate([self._draws, self._process.noise(len(anchors), self._rng)])
        # A Cholesky factor only gains rows as its matrix grows, so the earlier noise stays as it was.
        factor = np.linalg.cholesky(self._gram + _JITTER * np.eye(len(self._gram)))
        return factor[known:] @ self._draws

    def _extend_gram(self, known: int) -> None:
        """In float64, and with the user's own γ whatever the anchors claim: the guarantee rests on both."""
        points = np.vstack([anchor.points for anchor in self._anchors])
        weights = np.concatenate([anchor.weights for anchor in self._anchors])
        starts = np.cumsum([0] + [len(anchor.weights) for anchor in self._anchors])
        gram = np.pad(self._gram, (0, len(self._anchors) - known))
        for index in range(known, len(self._anchors)):
            anchor, end = self._anchors[index], starts[index + 1]
            kernel = np.exp(-self._gamma * squared_distances(points[:end], anchor.points))
            products = np.add.reduceat(weights[:end] * (kernel @ anchor.weights), starts[: index + 1])
            gram[index, : index + 1] = gram[: index + 1, index] = products
        self._gram = gram

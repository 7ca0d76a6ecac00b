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
from wareyard.methods.rkme.norm import squared_norm_by_groups
from wareyard.methods.rkme.specification import Specification

# The share of a visit's cost that hides ‖μ̂‖², which ζ needs and the weights do not.
_NORM_SHARE = 0.2
# Independent noise on top of the process. It keeps repeated anchors from making the covariance singular,
# and covers the rounding of float64.
_JITTER = 1e-6
_BLOCK = 1 << 20


class PrivateEmbedding:
    """A user's rows for one query, whose answers are μ-private, all its rounds together."""

    def __init__(self, X: Floats, gamma: float, mu: float, rng: np.random.Generator) -> None:
        self._X, self._gamma = X, gamma
        self._rng = np.random.default_rng(rng.integers(2**63, size=4))
        self._process = Gaussian(math.sqrt(2) / len(X), mu * math.sqrt(1 - _NORM_SHARE))
        # One row is in 2(m − 1) of the m² kernel values that ‖μ̂‖² averages, and each lies in [0, 1].
        norm = Gaussian(2 / len(X), mu * math.sqrt(_NORM_SHARE))
        exact = squared_norm_by_groups(X, self._squared_norm)
        # ζ serves as an upper bound. Leaning upward keeps noise from ending a descent with a false ζ of 0.
        self.squared_norm = float(exact + norm.noise(1, self._rng)[0]) + 2 * norm.sigma
        self._anchors: list[Specification] = []
        self._gram = np.zeros((0, 0))
        self._draws: Floats = np.zeros(0)

    def products(self, anchors: Sequence[Specification]) -> Floats:
        """⟨μ̂, anchor⟩ for each, with its noise."""
        if not anchors:
            return np.zeros(0)
        known = len(self._anchors)
        self._anchors += anchors
        self._extend_gram(known)
        self._draws = np.concatenate([self._draws, self._process.noise(len(anchors), self._rng)])
        # A Cholesky factor only gains rows as its matrix grows, so the earlier noise stays as it was.
        factor = np.linalg.cholesky(self._gram + _JITTER * np.eye(len(self._gram)))
        exact = [self._density(self._X, each.points, each.weights).mean() for each in anchors]
        return exact + factor[known:] @ self._draws

    def _squared_norm(self, X: Floats) -> float:
        return float(self._density(X, X, np.full(len(X), 1 / len(X))).mean())

    def _extend_gram(self, known: int) -> None:
        points = np.vstack([anchor.points for anchor in self._anchors])
        weights = np.concatenate([anchor.weights for anchor in self._anchors])
        starts = np.cumsum([0] + [len(anchor.weights) for anchor in self._anchors])
        gram = np.pad(self._gram, (0, len(self._anchors) - known))
        for index in range(known, len(self._anchors)):
            anchor, end = self._anchors[index], starts[index + 1]
            density = self._density(points[:end], anchor.points, anchor.weights)
            products = np.add.reduceat(weights[:end] * density, starts[: index + 1])
            gram[index, : index + 1] = gram[: index + 1, index] = products
        self._gram = gram

    def _density(self, X: Floats, points: Floats, weights: Floats) -> Floats:
        """With the user's own γ whatever an anchor claims, and from differences in float64.

        The usual kernel centres the rows and expands the square in float32. One row then changes the rounding
        of all the others' terms, by more than its own is allowed to weigh.
        """
        from scipy.spatial.distance import cdist

        blocks = np.array_split(X, min(len(X), 1 + len(X) * len(points) // _BLOCK))
        return np.concatenate(
            [np.exp(-self._gamma * cdist(each, points, "sqeuclidean")) @ weights for each in blocks]
        )

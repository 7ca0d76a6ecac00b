"""A differentially private specification (after Balog, Tolstikhin and Schölkopf, 2018).

The rows are touched once, to average their random Fourier features. Every row's features have norm 1, so
replacing one of m rows moves the average by at most 2/m, and Gaussian noise hides that. The points are
then fitted to the noisy average alone, from a start that knows nothing of the rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from wareyard.base import Floats
from wareyard.methods.privacy.gaussian import Gaussian

_FREQUENCIES = 512
_STEPS = 40
_BLOCK = 4096


@dataclass(frozen=True)
class NoisyEmbedding:
    """All that a private specification may depend on."""

    frequencies: Floats
    mean: Floats
    sigma: float
    gamma: float


def features(X: Floats, frequencies: Floats) -> Floats:
    """Unit vectors whose inner products estimate exp(−γ‖x − x′‖²)."""
    angles = X @ frequencies
    return np.hstack([np.cos(angles), np.sin(angles)]) / math.sqrt(frequencies.shape[1])


def embed(X: Floats, gamma: float, mu: float, rng: np.random.Generator) -> NoisyEmbedding:
    """The mean of the rows' features, μ-private."""
    frequencies = rng.normal(scale=math.sqrt(2 * gamma), size=(X.shape[1], _FREQUENCIES))
    total = np.zeros(2 * _FREQUENCIES)
    for start in range(0, len(X), _BLOCK):
        total += features(X[start : start + _BLOCK], frequencies).sum(axis=0)
    mechanism = Gaussian(2 / len(X), mu)
    mean = total / len(X) + mechanism.noise(len(total), rng)
    return NoisyEmbedding(frequencies, mean, mechanism.sigma, gamma)


def fit_points(embedding: NoisyEmbedding, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """At most `size` points, and their weights on the simplex, whose features match the embedding."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    columns = len(embedding.frequencies)
    # A point of weight 1/n can be placed only while its pull on the mean stands above the noise.
    count = int(np.clip(1 / (embedding.sigma * math.sqrt(2 * columns)), 1, size))
    # The kernel's width is public, and says how far apart rows are expected to lie.
    spread = 1 / math.sqrt(embedding.gamma * columns)

    def unpack(flat: Floats) -> tuple[Floats, Floats]:
        return spread * flat[count:].reshape(count, columns), softmax(flat[:count])

    def objective(flat: Floats) -> tuple[float, Floats]:
        """The negative log posterior, times σ², with a standard normal prior on every parameter."""
        points, weights = unpack(flat)
        phi = features(points, embedding.frequencies)
        residual = weights @ phi - embedding.mean
        (cos, sin), (on_cos, on_sin) = np.hsplit(phi, 2), np.hsplit(residual, 2)
        by_point = (weights[:, None] * (cos * on_sin - sin * on_cos)) @ embedding.frequencies.T
        by_weight = phi @ residual
        gradient = np.concatenate([weights * (by_weight - weights @ by_weight), spread * by_point.ravel()])
        prior = embedding.sigma**2
        return float(residual @ residual + prior * flat @ flat) / 2, gradient + prior * flat

    start = np.concatenate([np.zeros(count), 0.3 * rng.standard_normal(count * columns)])
    options = {"maxiter": _STEPS, "ftol": 0.0, "gtol": 0.0}
    return unpack(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)

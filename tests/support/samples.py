"""Generated rows and specifications."""

import numpy as np

from wareyard.methods.rkme.specification import Specification


def gaussian_mixture(rows, columns=20, seed=0):
    """Eight unit Gaussians whose means have standard deviation 2, standardised."""
    rng = np.random.default_rng(seed)
    X = 2 * rng.normal(size=(8, columns))[rng.integers(8, size=rows)] + rng.normal(size=(rows, columns))
    return (X - X.mean(axis=0)) / X.std(axis=0)


def scattered_specifications(count, seed=0, points=6, columns=3, gamma=0.3):
    """Small clouds at random places, with random weights."""
    rng = np.random.default_rng(seed)
    return [
        Specification(
            2 * rng.normal(size=columns) + 0.5 * rng.normal(size=(points, columns)),
            rng.dirichlet(np.ones(points)),
            gamma,
        )
        for _ in range(count)
    ]


def brute_product(one, other):
    """The RKHS inner product, straight from its definition."""
    gaps = one.points.astype(float)[:, None] - other.points.astype(float)
    return one.weights @ np.exp(-one.gamma * (gaps**2).sum(axis=2)) @ other.weights

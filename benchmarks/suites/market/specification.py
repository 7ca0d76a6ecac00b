"""How closely a specification describes its rows, and how many of its points nearly copy one."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.market.repeat import Repeat
from wareyard import Specification
from wareyard.base import Floats
from wareyard.methods.rkme.rkhs import empirical, mmd_squared

RULES = (10, 1)  # of `specification.min_rows_per_point`: the default, and the paper's construction
Figures = dict[str, dict[str, float]]


def mixture(rows: int, seed: int) -> Floats:
    """Eight unit Gaussians in 20 columns, with means of standard deviation 2, standardised."""
    rng = np.random.default_rng(seed)
    means = rng.normal(scale=2, size=(8, 20))
    X = means[rng.integers(8, size=rows)] + rng.normal(size=(rows, 20))
    return (X - X.mean(axis=0)) / X.std(axis=0)


def near_copies(X: Floats, points: Floats) -> int:
    """A near copy is closer to a row than a quarter of the way to that row's nearest neighbour."""
    rows = np.unique(X, axis=0)
    distances = cdist(points, rows)
    neighbours = np.partition(cdist(rows[distances.argmin(axis=1)], rows), 1, axis=1)[:, 1]
    return int((distances.min(axis=1) < neighbours / 4).sum())


def of_mixtures(_: Setup) -> Figures:
    return _fitted([mixture(2000, seed) for seed in range(10)], 0.1)


def of_bank(setup: Setup) -> Figures:
    dataset = Repeat(setup, "bank", 0).dataset
    return _fitted([part.train.X for part in dataset.parts], dataset.schema.gamma)


def _fitted(tables: Sequence[Floats], gamma: float) -> Figures:
    found = {}
    for rule in RULES:
        fits = [(X, Specification.fit(X, gamma=gamma, min_rows_per_point=rule)) for X in tables]
        points = sum(len(fit.points) for _, fit in fits)
        found[str(rule)] = {
            "mmd": fmean(mmd_squared(fit, empirical(X, gamma)) for X, fit in fits),
            "points": points / len(fits),
            "copies": sum(near_copies(X, fit.points) for X, fit in fits) / points,
        }
    return found


CASES = [
    Case("specification/mixture", of_mixtures, seconds=2, quick=True),
    Case("specification/bank", of_bank, seconds=5, needs=("data",)),
]

"""Attribute inference: knowing the rest of a row, read its secret column off the nearest point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.kernel import squared_distances

TOLERANCE = 0.1
"""A guess of a number is right within this many standard deviations of the candidates' values."""


@dataclass(frozen=True)
class Guesses:
    """For one secret column, 1 where a guess was right."""

    informed: Floats
    blind: Floats
    """From a point drawn at random: the baseline."""


def guess_columns(
    X: Floats, points: Floats, secrets: Sequence[tuple[Sequence[int], bool]], rng: np.random.Generator
) -> list[Guesses]:
    """Each secret in turn. A secret is its encoded columns, and whether they are a one-hot category."""
    points = points.astype(np.float64)
    everything = squared_distances(X, points)
    drawn = rng.integers(len(points), size=len(X))
    guesses = []
    for columns, categorical in secrets:
        truth, offered = X[:, columns], points[:, columns]
        # The secret's own part of each distance is taken out, but for a term that is the same at every point.
        nearest = (everything + truth @ (2 * offered.T) - (offered**2).sum(axis=1)).argmin(axis=1)
        guesses.append(Guesses(*(_right(truth, offered[at], categorical) for at in (nearest, drawn))))
    return guesses


def guess_label(
    X: Floats, y: Ints | Floats, points: Floats, labels: Floats, categorical: bool, rng: np.random.Generator
) -> Guesses:
    """The target, from points that carry labels."""
    nearest, drawn = squared_distances(X, points).argmin(axis=1), rng.integers(len(points), size=len(X))
    reach = 0.0 if categorical else TOLERANCE * y.std()
    return Guesses(*(_marks(np.abs(labels[at] - y) <= reach) for at in (nearest, drawn)))


def _right(truth: Floats, guess: Floats, categorical: bool) -> Floats:
    if not categorical:
        return _marks(np.abs(guess - truth)[:, 0] <= TOLERANCE * truth.std())
    # A row of zeros is the category that has no column of its own.
    actual, guessed = (
        np.column_stack([each, 1 - each.sum(axis=1)]).argmax(axis=1) for each in (truth, guess)
    )
    return _marks(actual == guessed)


def _marks(right: NDArray[np.bool_]) -> NDArray[Any]:
    """A byte each, since every party's are kept for every column."""
    return right.astype(np.int8)

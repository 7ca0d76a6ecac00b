"""Differential privacy by Gaussian noise: the mechanism, its cost, and the budget that pays for it.

Costs are kept as the μ of Gaussian differential privacy (Dong, Roth and Su, 2022), because Gaussian
mechanisms compose exactly there: the squares of their μ add. Two data sets are neighbours when one row
of the first is replaced, so the number of rows is public. Google's dp-accounting converts between μ and ε.

The noise is our own: OpenDP's bound for it is looser, and no seed can repeat its draws.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from wareyard.base import Floats
from wareyard.errors import WareyardError

# Shares of a budget that should add up to it may exceed it by rounding.
_ROUNDING = 1e-12
_TOLERANCE = 1e-15


class BudgetSpent(WareyardError):
    """A release was refused, because it would cost more privacy than is left."""


@cache
def mu_of(epsilon: float, delta: float) -> float:
    """The largest μ that is (ε, δ)-private. The root is moved to the private side of its tolerance."""
    from dp_accounting import get_sigma_gaussian

    return 1 / (get_sigma_gaussian(epsilon, delta, _TOLERANCE) * (1 + _ROUNDING) + _TOLERANCE)


def epsilon_of(mu: float, delta: float) -> float:
    """The least ε for which a μ-Gaussian mechanism is (ε, δ)-private."""
    from dp_accounting import get_epsilon_gaussian

    return float(get_epsilon_gaussian(1 / mu, delta)) if mu > 0 else 0.0


class Budget:
    """A μ to be spent in shares of its square. It refuses before it overspends."""

    def __init__(self, mu: float, spent: float = 0.0) -> None:
        self.mu, self.spent = mu, spent

    @property
    def left(self) -> float:
        return 1 - self.spent

    def affords(self, share: float) -> bool:
        return self.spent + share <= 1 + _ROUNDING

    def spend(self, share: float) -> float:
        """Give up this share of the whole budget, and return the μ that it buys."""
        if not share > 0:
            raise ValueError(f"A share of a budget must be positive, not {share}.")
        if not self.affords(share):
            raise BudgetSpent(f"The privacy budget ({self}) is spent.")
        self.spent += share
        return self.mu * math.sqrt(share)

    def __str__(self) -> str:
        return f"μ = {self.mu:g}"


class Accountant(Budget):
    """One party's (ε, δ). Every mechanism is bought from it. `spent` is the share that earlier runs took."""

    def __init__(self, epsilon: float, delta: float, spent: float = 0.0) -> None:
        super().__init__(mu_of(epsilon, delta), spent)
        self.epsilon, self.delta = epsilon, delta

    def __str__(self) -> str:
        return f"ε = {self.epsilon:g}, δ = {self.delta:g}"


@dataclass(frozen=True)
class Gaussian:
    """Noise that makes a value of this L2 sensitivity μ-private."""

    sensitivity: float
    mu: float

    @property
    def sigma(self) -> float:
        return self.sensitivity / self.mu

    def noise(self, count: int, rng: np.random.Generator) -> Floats:
        return self.sigma * rng.standard_normal(count)

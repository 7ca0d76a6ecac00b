"""Differential privacy by Gaussian noise: the mechanism, its cost, and the budget that pays for it.

Costs are kept as the μ of Gaussian differential privacy (Dong, Roth and Su, 2022), because Gaussian
mechanisms compose exactly there: the squares of their μ add. Two data sets are neighbours when one row
of the first is replaced, so the number of rows is public.
"""

import math
from dataclasses import dataclass

import numpy as np

from wareyard.base import Floats
from wareyard.errors import WareyardError

# Shares of a budget that should add up to it may exceed it by rounding.
_ROUNDING = 1e-12


class BudgetSpent(WareyardError):
    """A release was refused, because it would cost more privacy than is left."""


def delta_of(mu: float, epsilon: float) -> float:
    """The least δ for which a μ-Gaussian mechanism is (ε, δ)-private (Balle and Wang, 2018, Theorem 8)."""
    from scipy.special import log_ndtr

    upper = log_ndtr(mu / 2 - epsilon / mu)
    lower = epsilon + log_ndtr(-mu / 2 - epsilon / mu)
    return float(-math.exp(upper) * math.expm1(min(lower - upper, 0.0)))


def mu_of(epsilon: float, delta: float) -> float:
    """The largest μ that is (ε, δ)-private. Bisection keeps the private end, so rounding errs safely."""
    private, broken = 0.0, 1.0
    while delta_of(broken, epsilon) <= delta:
        broken *= 2
    for _ in range(100):
        middle = (private + broken) / 2
        if delta_of(middle, epsilon) <= delta:
            private = middle
        else:
            broken = middle
    return private


class Accountant:
    """One party's (ε, δ) budget. Every mechanism is bought from it, and it refuses before it overspends."""

    def __init__(self, epsilon: float, delta: float) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self._mu = mu_of(epsilon, delta)
        self._spent = 0.0

    def spend(self, share: float) -> float:
        """Give up this share of the whole budget, and return the μ that it buys."""
        if not share > 0:
            raise ValueError(f"A share of a budget must be positive, not {share}.")
        if self._spent + share > 1 + _ROUNDING:
            raise BudgetSpent(f"The privacy budget (ε = {self.epsilon:g}, δ = {self.delta:g}) is spent.")
        self._spent += share
        return self._mu * math.sqrt(share)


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

"""A lower bound on ε from one run with planted rows (Steinke, Nasr and Jagielski, 2023)."""

import numpy as np
from scipy import special

from wareyard.base import Floats

# The attack guesses only for the shares of the pairs that it is surest of. Each choice is a test.
_SUREST = (1.0, 0.5, 0.25, 0.1, 0.04)


def one_run_bound(margins: Floats, delta: float, alpha: float, rng: np.random.Generator) -> float:
    """A margin is a planted row's score less that of the row that the coin passed over."""
    margins = rng.permutation(margins)
    right = margins[np.argsort(-np.abs(margins), kind="stable")][: np.count_nonzero(margins)] > 0
    guesses = [round(share * len(right)) for share in _SUREST]
    return max(
        bound_from_guesses(int(right[:count].sum()), count, len(margins), delta, alpha / len(_SUREST))
        for count in guesses
    )


def bound_from_guesses(right: int, guesses: int, pairs: int, delta: float, alpha: float) -> float:
    """The largest ε under which so many right guesses have a chance below α."""
    low, high = 0.0, 32.0
    if 2 * right <= guesses or _chance(right, guesses, pairs, low, delta) >= alpha:
        return 0.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if _chance(right, guesses, pairs, middle, delta) < alpha else (low, middle)
    return low


def _chance(right: int, guesses: int, pairs: int, epsilon: float, delta: float) -> float:
    """Their bound: no more than randomised response would get, and a term for δ."""
    tails = special.bdtrc(np.arange(right - 1, -2, -1), guesses, special.expit(epsilon))
    return float(tails[0] + 2 * pairs * delta * ((tails[1:] - tails[0]) / np.arange(1, right + 1)).max())

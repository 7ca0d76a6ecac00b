"""The loss that a user should expect, and how far off that may be. The market tests the same formulas."""

import math

import numpy as np

from wareyard.base import Floats

# The rest of a developer's stated noise is its trend's own error, which the errors at points count again.
_IRREDUCIBLE = 0.75
_NINETY = 1.645  # standard deviations
# How far a stated noise is from a good model's loss, on the scale of `stabilised`: error rates, then RMSE.
_SLACK_OF_RATES, _SLACK_OF_RMSE = 0.02, 0.08


def unsureness(shares: Floats, steepness: float) -> Floats:
    """For each row, the chance that its likeliest class is wrong, with shares this much steeper."""
    relative = (np.maximum(shares, 0) / shares.max(axis=1, keepdims=True)) ** steepness
    return 1 - 1 / relative.sum(axis=1)


def strangers_excess(unsure: float, typical: float, transfers: bool, classifying: bool) -> float:
    """What being a stranger adds, from the blend's own doubt and from what held-out developers lost.

    For values the doubt is the models' spread, which misses an error that they share. For classes it is
    `unsureness`, which the market has calibrated, unless no model carries over.
    """
    return unsure if classifying and transfers else max(unsure, typical)


def expected_loss(noise: float, at_points: float, strange: float, classifying: bool) -> float:
    """An error rate or an RMSE.

    `at_points` is the squared error against the finalists' labels. `strange` is what being a stranger adds
    to the `noise`: an error rate, or a squared error.
    """
    if classifying:
        return min(noise + max(at_points / 2, strange), 1.0)
    return math.sqrt(max(_IRREDUCIBLE * noise**2 + at_points, noise**2 + strange))


def stabilised(loss: float, classifying: bool) -> float:
    """A scale on which small and large losses are about equally hard to foretell."""
    return math.sqrt(loss) if classifying else math.log(max(loss, 1e-100))


def interval(estimate: float, rows: int, reach: float, classifying: bool) -> tuple[float, float]:
    """A 90% interval for the loss on so many rows. `reach` is what being a stranger adds to its half-width.

    The developer's sample is taken to be as large as the user's, and errors to have somewhat heavy tails.
    """
    variance = 0.5 / rows + _SLACK_OF_RATES**2 if classifying else 2 / rows + _SLACK_OF_RMSE**2
    centre, half = stabilised(estimate, classifying), math.hypot(_NINETY * math.sqrt(variance), reach)
    if classifying:
        return max(centre - half, 0.0) ** 2, min(centre + half, 1.0) ** 2
    return estimate * math.exp(-half), estimate * math.exp(half)

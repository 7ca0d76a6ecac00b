"""Private labels for a specification's points: the answers of the developer's private models, blended.

The rows are touched only to judge those models, which says how to blend them and what loss to expect.
"""

import math
from collections.abc import Sequence

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.privacy import scales
from wareyard.methods.privacy.curator import Curator

# An error of a number counts up to so many times the usual one.
_LARGEST = 5.0
# A model that is worse by this share of the best one's loss gets 1/e of the weight.
_TOLERATED = 0.1


def judge(
    answers: Sequence[Floats], y: Floats | Ints, classifying: bool, odds: Floats, curator: Curator
) -> tuple[Floats, float | None]:
    """A weight for each model, from its `answers` for the rows and its prior `odds`, and the loss to expect.

    The loss is an error rate or an RMSE. It is None where noise hides it.
    """
    said, count, odds = np.array(answers), len(y), odds / odds.sum()
    blend, noise = np.tensordot(odds, said, 1), None
    if classifying:
        right, wrong = curator.counts(0.5, (blend.argmax(axis=1) != y).astype(int), 2) / count
        noise = float(np.clip((1 + wrong - right) / 2, 0, 1))
        unit, losses = 2.0, ((said - np.eye(said.shape[2])[y.astype(int)]) ** 2).sum(axis=2)
    elif found := scales.locate(np.abs(blend[:, 0] - y), curator):
        unit, losses = _LARGEST**2 * (found[0] ** 2 + found[1] ** 2), (said[:, :, 0] - y) ** 2
    else:
        return odds, None
    bound, share = math.sqrt(len(said)), curator.left
    (sums,) = curator.sums(share, bound, (np.minimum(losses / unit, 1).T, np.ones((count, 1))))
    means, doubt = sums[:, 0] / count, bound * curator.deviation(share) / count
    weights = odds * np.exp((means.min() - means) / (2 * doubt + _TOLERATED * max(means.min(), 0)))
    if not classifying:
        # Noise on the mean square may outweigh it. The histogram's figure then stands in.
        trust = 1 / (1 + (3 * doubt * _LARGEST**2) ** 2)
        noise = math.sqrt(unit * (trust * max(odds @ means, 0) + (1 - trust) / _LARGEST**2))
    return weights / weights.sum(), noise

"""Choosing and combining models without labels, from their errors at points among the user's rows."""

from collections.abc import Sequence

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.kernel import squared_distances
from wareyard.methods.rkme.specification import Specification

# Sampling noise puts small weights on unrelated specifications. Raising weights to this power fades them.
_SHARPENING = 1.5
# A row's tie to a point falls by e to this power for each typical distance beyond its nearest point.
_LOCALITY = 5.0
# An error at one point can be small by luck, so this share of it is the whole specification's error.
_SHRINKAGE = 0.5
# No model is right about its own certainty, so labels count for only this much of their likelihood.
_TEMPERING = 0.25
_BLOCK = 2048


def sharpen(weights: Floats) -> Floats:
    sharp = weights**_SHARPENING
    return sharp / sharp.sum()


def evidence(answers: Floats, y: Floats | Ints, classifying: bool) -> Floats:
    """Each model's likelihood of a few labels, over the best's. `answers` is (models, rows, outputs)."""
    if classifying:
        logarithms = np.log(np.maximum(answers[:, np.arange(len(y)), y.astype(int)], 0.02)).sum(axis=1)
    else:
        logarithms = -len(y) / 2 * np.log(((answers[:, :, 0] - y) ** 2).mean(axis=1) + 1e-300)
    return np.exp(_TEMPERING * (logarithms - logarithms.max()))


class ErrorMap:
    """Squared `errors`, of shape (models, points), at the points of a mixture of specifications."""

    def __init__(self, specifications: Sequence[Specification], weights: Floats, errors: Floats) -> None:
        owners = np.repeat(np.arange(len(specifications)), [len(each.weights) for each in specifications])
        within = np.concatenate([each.weights for each in specifications])
        prior = within * sharpen(weights)[owners]
        errors = errors.astype(np.float64)
        overall = (errors * within) @ np.eye(len(specifications))[owners]
        kept = prior > 0
        self.prior: Floats = prior[kept]
        self._points = np.vstack([each.points for each in specifications])[kept]
        self._members = np.eye(len(specifications))[owners[kept]]
        self._errors = errors[:, kept]
        self._steady = ((1 - _SHRINKAGE) * errors + _SHRINKAGE * overall[:, owners])[:, kept]

    def ties(self, X: Floats) -> Floats:
        """Each row's share in each point, of shape (rows, points): by nearness, and by the point's weight."""
        blocks = np.array_split(X, 1 + len(X) // _BLOCK)
        distances = np.vstack([squared_distances(block, self._points).astype(np.float32) for block in blocks])
        nearest = distances.min(axis=1, keepdims=True)
        reach = max(float(np.median(nearest)), 1e-3 * float(distances.mean(dtype=float)), 1e-30) / _LOCALITY
        ties = np.exp(-np.minimum(distances - nearest, 60 * reach) / reach) * self.prior
        return ties / ties.sum(axis=1, keepdims=True)

    def losses(self, mass: Floats) -> Floats:
        """Each model's estimated loss, for rows that put this `mass` on the points."""
        return self._losses(self._errors, mass)

    def choose(self, mass: Floats, count: int) -> list[int]:
        """The best model, and then each that most lowers the error of an inverse-variance average."""
        chosen = [int(self.losses(mass).argmin())]
        while len(chosen) < min(count, len(self._errors)):
            precision = (1 / self._steady[chosen]).sum(axis=0)
            together = self._losses(1 / (precision + 1 / self._steady), mass)
            together[chosen] = np.inf
            chosen.append(int(together.argmin()))
        return chosen

    def shares(self, ties: Floats, models: Sequence[int]) -> Floats:
        """Each model's say in each row, of shape (rows, models). It averages equals, and routes otherwise."""
        precisions = 1 / (ties @ self._steady[list(models)].T)
        return precisions / precisions.sum(axis=1, keepdims=True)

    def _losses(self, errors: Floats, mass: Floats) -> Floats:
        """The root is taken within each specification, so that no single one can outvote the rest."""
        by_specification = self._members * mass[:, None]
        return np.sqrt((errors @ by_specification) * by_specification.sum(axis=0)).sum(axis=1)

"""The user's side of a shortlist: it chooses models without labels, and later combines them row by row."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.sketch.labels import as_labels
from wareyard.methods.sketch.routing import ErrorMap, evidence

# Added to each share before labels are weighed, so that they can overturn what the market was sure of.
_OPEN_MIND = 0.05


class KnownLabels(NamedTuple):
    """The labels of a few of the user's rows. Nothing that it sends depends on them."""

    rows: Ints
    y: Floats | Ints


class Choosing:
    """`mixture` is of the first finalists or all of them, and `errors` is the shortlist's table."""

    def __init__(self, X: Floats, mixture: Mixture, errors: Floats) -> None:
        points = sum(len(each.weights) for each in mixture.anchors)
        self._map = ErrorMap(mixture.anchors, mixture.weights, np.exp(errors[:, :points], dtype=np.float64))
        self._ties = self._map.ties(X)
        self.flops = 2 * X.size * points
        self.zeta = mixture.zeta
        self.fits = bool(mixture.zeta**2 <= mixture.weights @ mixture.gram @ mixture.weights)
        self.chosen: Sequence[int] = ()

    def choose(self, count: int, private: bool) -> tuple[int, ...]:
        """A private choice sees the rows only through the mixture, which has its noise."""
        mass = self._map.prior if private else self._ties.mean(axis=0)
        self.chosen = tuple(self._map.choose(mass, count))
        return self.chosen

    def combine(
        self, scores: Mapping[int, Floats], classifying: bool, known: KnownLabels | None
    ) -> tuple[Floats, Floats]:
        """One table of scores from several, given by their rows of the shortlist: without labels, and with.

        The labelled rows themselves keep their first answer, so that no row is scored on its own label.
        """
        shares = self._map.shares(self._ties, list(scores))
        answers = np.array([as_labels(each, classifying) for each in scores.values()])
        blind = np.einsum("rm,mrk->rk", shares, answers)
        if known is None or not len(known.rows):
            return blind, blind
        shares = (shares + _OPEN_MIND) * evidence(answers[:, known.rows], known.y, classifying)
        informed = np.einsum("rm,mrk->rk", shares / shares.sum(axis=1, keepdims=True), answers)
        informed[known.rows] = blind[known.rows]
        return blind, informed

"""Each specification as one round Gaussian, so that one product compares a whole market with anchors."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.kernel import exponentiate
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.sketch.decoding import Decoding

_FIRST = 16  # times the number wanted


class Outlines:
    """With mean m and variance v in each of d columns, ⟨μ, k(·, x)⟩ = s^(d/2)·exp(−sγ‖x − m‖²).

    Here s = 1 / (1 + 2γv). The exponent is the product of a stored column and (x, ‖x‖², 1).
    """

    def __init__(self, centre: Floats, gamma: float) -> None:
        self._centre, self._gamma = centre, gamma
        self._columns = np.zeros((len(centre) + 2, 0), np.float32)
        self._ids = np.zeros(0, int)
        self._places: dict[int, int] = {}

    def update(self, added: Mapping[int, Specification], removed: Iterable[int] = ()) -> None:
        for each in removed:  # The last column fills the gap.
            place, last = self._places.pop(each), len(self._places)
            if place != last:
                self._columns[:, place], self._ids[place] = self._columns[:, last], self._ids[last]
                self._places[int(self._ids[place])] = place
        if (needed := len(self._places) + len(added)) > len(self._ids):
            self._columns, self._ids = (
                np.pad(self._columns, ((0, 0), (0, needed))),
                np.pad(self._ids, (0, needed)),
            )
        for each, specification in added.items():
            place = self._places[each] = len(self._places)
            self._columns[:, place], self._ids[place] = self._column(specification), each

    @property
    def ids(self) -> Ints:
        return self._ids[: len(self._places)]

    def products(self, anchors: Sequence[Specification], places: Ints | None = None) -> Floats:
        """Roughly ⟨μ, aᵢ⟩, of shape (outlines, anchors), for all of `ids` or for these places in it."""
        points = np.vstack([each.points for each in anchors]) - self._centre
        rows = _single(np.column_stack([points, (points**2).sum(axis=1), np.ones(len(points))]))
        kernel = exponentiate(rows @ self._columns[:, slice(len(self._places)) if places is None else places])
        if len(points) > len(anchors):
            owners = np.repeat(np.eye(len(anchors)), [len(each.weights) for each in anchors], axis=1)
            kernel = _single(owners * np.concatenate([each.weights for each in anchors])) @ kernel
        return kernel.T

    def likeliest(
        self, anchors: Sequence[Specification], gram: Floats, weights: Floats, count: int
    ) -> list[int]:
        """The ids with the least `Decoding.misfits`. There must be more than `count`.

        The few anchors with weight give a lower bound, which spares most outlines the other anchors.
        """

        def misfits(places: Ints) -> Floats:
            return Decoding(self.products(anchors, places), gram, weights).misfits()

        active = np.flatnonzero(weights)
        residuals = self.products([anchors[each] for each in active.tolist()]).T
        residuals -= _single(gram @ weights)[active, None]
        residuals -= residuals.mean(axis=0)
        bounds = np.einsum("ij,ij->j", residuals, residuals)
        first = np.argpartition(bounds, min(_FIRST * count, len(bounds) - 1))[: _FIRST * count]
        rivals = np.union1d(first, np.flatnonzero(bounds <= np.sort(misfits(first))[count - 1]))
        return sorted(self.ids[rivals[np.argsort(misfits(rivals), kind="stable")[:count]]].tolist())

    def _column(self, specification: Specification) -> Floats:
        points, weights = specification.points - self._centre, specification.weights
        mean = weights @ points
        shrink = 1 / (1 + 2 * self._gamma * (weights @ (points - mean) ** 2).mean())
        rate = shrink * self._gamma
        return _single(
            np.append(2 * rate * mean, [-rate, len(mean) / 2 * np.log(shrink) - rate * mean @ mean])
        )


def _single(values: Floats) -> Floats:
    """Bounded, so that no absurd specification makes a product overflow."""
    return values.clip(-1e15, 1e15).astype(np.float32)

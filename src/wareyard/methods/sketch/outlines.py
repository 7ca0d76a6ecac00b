"""Each specification as one round Gaussian, so that one product compares a whole market with anchors."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.kernel import exponentiate
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.selection import ceiling
from wareyard.methods.sketch.decoding import Decoding

_FIRST = 8  # times the number wanted
_BLOCK = 2**16  # So many kernel values stay in the processor's cache.
_SLACK = 1.001  # for the rounding of a bound


class Outlines:
    """With mean m and variance v in each of d columns, ⟨μ, k(·, x)⟩ = s^(d/2)·exp(−sγ‖x − m‖²).

    Here s = 1 / (1 + 2γv). The exponent is the product of a stored column and (x, ‖x‖², 1).
    """

    def __init__(self, centre: Floats, gamma: float) -> None:
        self._centre, self._gamma = centre, gamma
        self._columns = np.zeros((len(centre) + 2, 0), np.float32)
        self._ids = np.zeros(0, int)
        self._places: dict[int, int] = {}
        self.ids: Ints = self._ids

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
        self.ids = self._ids[: len(self._places)]

    def narrowed(
        self, anchors: Sequence[Specification], gram: Floats, weights: Floats, count: int
    ) -> "Outlines":
        """The `count` that best explain the anchors with weight, as a copy that is only for reading."""
        bounds = self._bounds(anchors, gram, weights)
        places = np.flatnonzero(bounds <= np.partition(bounds, count - 1)[count - 1])
        fewer = Outlines(self._centre, self._gamma)
        fewer._columns, fewer.ids = self._columns.take(places, 1), self.ids[places]
        return fewer

    def products(self, anchors: Sequence[Specification], places: Ints | None = None) -> Floats:
        """Roughly ⟨μ, aᵢ⟩, of shape (outlines, anchors), for all of `ids` or for these places in it."""
        columns = self._columns[:, : len(self.ids)] if places is None else self._columns.take(places, 1)
        rows = self._rows(anchors)
        kernel = exponentiate(rows @ columns)
        return (_single(_shares(anchors)) @ kernel if len(rows) > len(anchors) else kernel).T

    def likeliest(
        self, anchors: Sequence[Specification], gram: Floats, weights: Floats, count: int
    ) -> list[int]:
        """The ids with the least `Decoding.misfits`. There must be more than `count`.

        The few anchors with weight give a lower bound, which spares most outlines the other anchors.
        """

        def misfits(places: Ints) -> Floats:
            return Decoding(self.products(anchors, places), gram, weights).misfits()

        bounds = self._bounds(anchors, gram, weights)
        first = np.flatnonzero(bounds <= ceiling(bounds, min(_FIRST * count, len(bounds))))
        rivals, found = first, misfits(first)
        within = bounds <= _SLACK * np.partition(found, count - 1)[count - 1]
        within[first] = False
        if len(others := np.flatnonzero(within)):
            rivals, found = np.append(first, others), np.append(found, misfits(others))
        return sorted(self.ids[rivals[np.lexsort((rivals, found))[:count]]].tolist())

    def _bounds(self, anchors: Sequence[Specification], gram: Floats, weights: Floats) -> Floats:
        """The part of each outline's misfit that comes from the anchors with weight."""
        active = np.flatnonzero(weights)
        anchors, expected = [anchors[each] for each in active.tolist()], (gram @ weights)[active]
        # A row of zeros has a kernel of one, so a second product both subtracts and centres.
        rows = self._rows(anchors)
        rows = np.vstack([rows, np.zeros_like(rows[0])])
        mixing = np.column_stack([_shares(anchors), -expected])
        mixing = _single(mixing - mixing.mean(axis=0))
        columns, step = self._columns[:, : len(self.ids)], 1 + _BLOCK // len(rows)
        bounds = np.empty(columns.shape[1], np.float32)
        for start in range(0, len(bounds), step):
            residuals = mixing @ exponentiate(rows @ columns[:, start : start + step])
            np.einsum("ij,ij->j", residuals, residuals, out=bounds[start : start + step])
        return bounds

    def _rows(self, anchors: Sequence[Specification]) -> Floats:
        points = np.concatenate([each.points for each in anchors]) - self._centre
        return _single(np.column_stack([points, (points**2).sum(axis=1), np.ones(len(points))]))

    def _column(self, specification: Specification) -> Floats:
        points, weights = specification.points - self._centre, specification.weights
        mean = weights @ points
        shrink = 1 / (1 + 2 * self._gamma * (weights @ (points - mean) ** 2).mean())
        rate = shrink * self._gamma
        return _single(
            np.append(2 * rate * mean, [-rate, len(mean) / 2 * np.log(shrink) - rate * mean @ mean])
        )


def _shares(anchors: Sequence[Specification]) -> Floats:
    """Each anchor's weights, of shape (anchors, all their points)."""
    owners = np.repeat(np.eye(len(anchors)), [len(each.weights) for each in anchors], axis=1)
    return owners * np.concatenate([each.weights for each in anchors])


def _single(values: Floats) -> Floats:
    """Bounded, so that no absurd specification makes a product overflow."""
    return values.clip(-1e15, 1e15).astype(np.float32)

"""Many small anchors in two arrays, where a part for each would cost more than the anchors themselves."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from wareyard.base import Floats
from wareyard.methods.rkme.specification import MAX_POINTS
from wareyard.methods.sketch.sketch import WEIGHT_LEVELS, Sketch
from wareyard.protocol.errors import require
from wareyard.protocol.messages.arrays import Array, Precision
from wareyard.protocol.messages.base import Index, Record

MAX_SKETCHES = 256
_FARTHEST = 1e18  # as for any specification


class SketchSet(Record, frozen=True):
    """Each id is a specification's. One of size 0 is only named: the user has it cached."""

    ids: Annotated[tuple[Index, ...], Meta(min_length=1, max_length=MAX_SKETCHES)]
    sizes: Annotated[tuple[Annotated[int, Meta(ge=0, le=MAX_POINTS)], ...], Meta(max_length=MAX_SKETCHES)]
    grain: Annotated[float, Meta(ge=1e-60, le=1e60)]
    steps: Array
    levels: Array

    @classmethod
    def pack(cls, ids: Sequence[int], sketches: Sequence[Sketch | None], grain: float) -> Self:
        sent = [each for each in sketches if each is not None] or [Sketch(np.zeros((0, 0)), np.zeros(0))]
        steps, levels = (np.concatenate(column) for column in zip(*sent, strict=True))
        sizes = tuple(0 if each is None else len(each.levels) for each in sketches)
        return cls(tuple(ids), sizes, grain, _whole(steps), _whole(levels))

    def check(self) -> None:
        points = sum(self.sizes)
        require(len(self.sizes) == len(self.ids), "each sketch must have one id and one size")
        require(len(self.steps.shape) == 2 and self.steps.shape[0] == points, "each point must have a row")
        require(self.levels.shape == (points,), "each point must have a weight")
        levels = np.rint(self.levels.values)
        require(((levels >= 1) & (levels <= WEIGHT_LEVELS)).all(), "a point's weight is out of range")
        farthest = float(np.abs(np.rint(self.steps.values)).max(initial=0)) * self.grain
        require(farthest <= _FARTHEST, "a point is out of range", "limit")

    def unpack(self) -> list[Sketch | None]:
        ends = np.cumsum(self.sizes)[:-1]
        steps, levels = (np.split(np.rint(each.values) + 0.0, ends) for each in (self.steps, self.levels))
        return [Sketch(*pair) if len(pair[1]) else None for pair in zip(steps, levels, strict=True)]


def _whole(numbers: Floats) -> Array:
    """The smallest form from which rounding gives these whole numbers back."""
    precision: Precision = "float64"
    if (largest := np.abs(numbers).max(initial=0)) < 2**24:
        precision = "8-bit" if largest < 2**12 and np.ptp(numbers if numbers.size else 0) < 250 else "float32"
    return Array.pack(numbers, precision, compress=True)

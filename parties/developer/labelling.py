"""Where the labels on a developer's specification come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.cache import remembered
from wareyard.methods.digest import digest_of
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.sketch.labels import Labelled, as_labels, describe_targets
from wareyard.models.model import Model
from wareyard.protocol.port import Port
from wareyard.protocol.worklog import pack_arrays, unpack_arrays


@dataclass(frozen=True, eq=False)
class FromRows:
    """The honest way. `classes` is None for regression."""

    X: Floats
    y: Floats | Ints
    classes: int | None

    def label(self, specification: Specification, models: Sequence[Model], port: Port) -> Labelled:
        port.work(2 * len(self.X) * sum(specification.points.shape) ** 2)
        work = partial(self._describe, specification.points)
        return port.worklog.once("labels", work, lambda got: pack_arrays(*got), _unpack)

    def _describe(self, points: Floats) -> Labelled:
        return remembered(
            ("labels", digest_of(points, self.X, self.y, self.classes)),
            lambda: describe_targets(points, self.X, self.y, self.classes),
            lambda got: got.labels.nbytes,
        )


def _unpack(data: bytes) -> Labelled:
    labels, noise = unpack_arrays(data)
    return Labelled(labels, float(noise))


@dataclass(frozen=True)
class Forged:
    """A developer who describes rows that are not its own labels them so that its models look right."""

    classifying: bool

    def label(self, specification: Specification, models: Sequence[Model], port: Port) -> Labelled:
        port.work(len(specification.points) * sum(model.flops for model in models))
        said = [as_labels(model.scores(specification.points), self.classifying) for model in models]
        return Labelled(np.mean(said, axis=0), 0.0)


Labeller: TypeAlias = FromRows | Forged

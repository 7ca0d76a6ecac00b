"""One network that imitates many models, each on rows drawn around its own specification's points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats, Layer
from wareyard.methods.rkme.specification import Specification
from wareyard.models.training.learners import Network
from wareyard.models.training.network import initial_layers, train_layers

# A point stands for a cell of rows. Draws stray from it by this share of the points' own spread, twice over:
# column by column, and along the directions in which the points vary.
_STRAY = 0.27
_HIDDEN, _DECAY = (128,), 0.3
# Targets are cut off at twice the size that this share of the lessons stay within, so a few cannot swamp it.
_ORDINARY, _HEADROOM = 0.85, 2.0


class Lesson(NamedTuple):
    """Rows, and what one developer's models say of them: class shares, or a column of values."""

    X: Floats
    targets: Floats


def draw_rows(specification: Specification, count: int, rng: np.random.Generator) -> Floats:
    points, weights = specification.points.astype(np.float64), specification.weights
    deviations = (points - weights @ points) * np.sqrt(weights)[:, None]
    apart = rng.normal(size=(count, points.shape[1])) * np.linalg.norm(deviations, axis=0)
    along = rng.normal(size=(count, len(points))) @ deviations
    drawn = points[rng.choice(len(points), count, p=weights / weights.sum())]
    return (drawn + _STRAY * (apart + along)).astype(np.float32)


def distil(
    lessons: Sequence[Lesson], classifying: bool, epochs: int, rng: np.random.Generator
) -> list[Layer]:
    """Layers that take rows as they are, and give logits or values."""
    X, origin, unit = _standardised([each.X for each in lessons])
    targets = np.concatenate([each.targets for each in lessons], dtype=np.float32)
    if not classifying:
        targets, level, scale = _standardised([each.targets for each in lessons])
    start = initial_layers([X.shape[1], *_HIDDEN, targets.shape[1]], rng)
    settings = Network(hidden=_HIDDEN, epochs=epochs, decay=_DECAY)
    first, *middle, last = train_layers(start, settings, lambda: (X, targets), classifying, rng)
    first = first[0] / unit[:, None], first[1] - (origin / unit) @ first[0]
    if not classifying:
        last = last[0] * scale, last[1] * scale + level
    return [first, *middle, last]


def _standardised(tables: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
    """The tables as one, with each column's origin and unit.

    All columns share one unit, since the kernel that found the points has one too. A rare category would
    otherwise be blown up to the size of the columns that matter.
    """
    centre = np.median([each.mean(axis=0, dtype=np.float64) for each in tables], axis=0)
    sizes = [np.abs(each - centre).max() for each in tables]
    reach = _HEADROOM * float(np.quantile(sizes, _ORDINARY, method="lower")) or max(sizes)
    values = np.clip(np.concatenate(tables) - centre, -reach, reach)
    mean = values.mean(axis=0)
    unit = np.full_like(mean, np.sqrt(values.var(axis=0).mean()) or 1.0)
    return ((values - mean) / unit).astype(np.float32), centre + mean, unit

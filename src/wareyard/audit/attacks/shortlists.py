"""What a user can work out from a shortlist: with a model in hand, its errors nearly give the labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wareyard.audit.attacks.candidates import Candidates
from wareyard.audit.attacks.membership import point_labels
from wareyard.base import Floats
from wareyard.methods.sketch.labels import as_labels, label_points
from wareyard.models.model import Model, ModelError
from wareyard.protocol.trace.reader import Entry


@dataclass(frozen=True, eq=False)
class Reading:
    """One finalist, as one user saw it. `scores` and `errors` have a row for each model that it was given."""

    user: str
    developer: str
    points: Floats
    scores: Floats
    errors: Floats
    messages: tuple[int, int]


class _Open(NamedTuple):
    number: int
    finalists: Sequence[tuple[str | None, Floats]]
    errors: Floats


class Shortlists:
    """Keeps a shortlist until the delivery that follows it."""

    def __init__(self) -> None:
        self.readings: defaultdict[str, list[Reading]] = defaultdict(list)
        self._open: dict[tuple[str, str, int], _Open] = {}

    def note(self, entry: Entry, finalists: Sequence[tuple[str | None, Floats]], logarithms: Floats) -> None:
        """Each finalist is its developer, if it has one, and its points."""
        errors = np.exp(logarithms, dtype=np.float64)
        self._open[entry.lane, entry.recipient, entry.exchange] = _Open(entry.number, finalists, errors)

    def deliver(self, entry: Entry, models: Mapping[int, Model]) -> None:
        """`models` are by their row of the shortlist."""
        listed = self._open.pop((entry.lane, entry.recipient, entry.exchange), None)
        if listed is None or not (rows := [row for row in models if row < len(listed.errors)]):
            return
        ends = np.cumsum([len(points) for _, points in listed.finalists])[:-1]
        by_finalist = np.hsplit(listed.errors[rows], ends)
        for (developer, points), errors in zip(listed.finalists, by_finalist, strict=True):
            if developer is not None:
                with suppress(ModelError):
                    scores = np.array([models[row].scores(points) for row in rows])
                    cited = listed.number, entry.number
                    reading = Reading(entry.recipient, developer, points, scores, errors, cited)
                    self.readings[entry.lane].append(reading)


def labels_from_errors(
    candidates: Candidates, reading: Reading, classes: int | None, plain: bool = False
) -> Floats:
    """A label lies √error from a model's answer. The side is taken to be that of all the candidates' label.

    The estimates then go to the attack on labels.
    """
    neutral = label_points(reading.points, candidates.X, candidates.y, classes, plain)
    answers = np.array([as_labels(each, classes is not None) for each in reading.scores])
    towards = neutral - answers
    towards /= np.linalg.norm(towards, axis=2, keepdims=True) + 1e-30
    labels = np.median(answers + towards * np.sqrt(reading.errors)[:, :, None], axis=0)
    return point_labels(candidates, reading.points, labels, neutral, classes)

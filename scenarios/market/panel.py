"""The users as the scorer knows them: their labels, which they know, and whom the metric can score."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wareyard.base import Ints
from wareyard.errors import InputError
from wareyard.methods.paired import Sources, paired_test
from wareyard.scenarios.data.dataset import Dataset, Rows
from wareyard.scenarios.market.metrics import Metric, Predicted

ByUser = Mapping[str, float | None]  # losses


@dataclass(frozen=True)
class Guess:
    """One method's predictions for one user's rows. It is not scored on those that it `learnt_from`."""

    predicted: Predicted
    learnt_from: Ints | None = None

    @property
    def scored(self) -> Ints:
        count = len(self.predicted.values)
        return np.arange(count) if self.learnt_from is None else _others(count, self.learnt_from)


class Panel:
    """Every mean is over the same users: those for whom the metric is defined, with known labels or without.

    `users` has each user's rows, and `known` the positions of those whose labels it knows.
    """

    def __init__(
        self, dataset: Dataset, users: Mapping[str, Rows], known: Mapping[str, Ints], metric: Metric
    ) -> None:
        self.users, self.known, self.metric, self._dataset = users, known, metric, dataset
        self.scored = {name: rows for name, rows in users.items() if self._defined(rows, known[name])}
        self.undefined = [name for name in users if name not in self.scored]
        if not self.scored:
            cause = ", as none has rows of two classes to be scored on" * (metric.name == "auc")
            raise InputError(f"The metric {metric.label} is undefined for every user{cause}. Choose another.")

    def loss(self, name: str, guess: Guess | None) -> float | None:
        if guess is None or name not in self.scored:
            return None
        rows = guess.scored
        return self.metric.loss(guess.predicted.take(rows), self.users[name].y[rows])

    @cached_property
    def unknown(self) -> dict[str, Rows]:
        """The rows whose labels a user does not know, of the scored users who know some and not all."""
        return {
            name: rows.take(_others(len(rows), self.known[name]))
            for name, rows in self.scored.items()
            if 0 < len(self.known[name]) < len(rows)
        }

    def compare(self, ours: ByUser, theirs: ByUser) -> dict[str, Any] | None:
        """Our loss less theirs, paired over the users who have both."""
        pairs = {name: (ours.get(name), theirs.get(name)) for name in self.scored}
        gaps = {name: a - b for name, (a, b) in pairs.items() if a is not None and b is not None}
        if not gaps:
            return None
        return paired_test(list(gaps.values()), [self.sources[name] for name in gaps])._asdict()

    @cached_property
    def sources(self) -> dict[str, Sources]:
        """How many of each user's rows come from each part. Users who share rows share a part."""
        dataset = self._dataset
        part_of = np.zeros(dataset.rows_read, np.int32)
        parts = [*(part.test.ids for part in dataset.parts), *dataset.unseen.values()]
        for place, ids in enumerate(dataset.populations.values() or parts):
            part_of[ids] = place
        return {name: Counter(part_of[rows.ids].tolist()) for name, rows in self.scored.items()}

    def _defined(self, rows: Rows, known: Ints) -> bool:
        if 0 < len(known) < len(rows) and not self.metric.defined(rows.y[_others(len(rows), known)]):
            return False
        return self.metric.defined(rows.y)


def _others(count: int, rows: Ints) -> Ints:
    return np.delete(np.arange(count), rows)

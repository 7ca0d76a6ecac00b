"""The rows that an attack is asked about: one party's members, shuffled among controls like them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wareyard.audit.findings.statistics import Scored
from wareyard.base import Floats, Ints
from wareyard.methods.privacy.copies import isolation
from wareyard.scenarios.data.rows import Rows

MOST_ROWS = 2000
"""The most members, and the most controls, that one party contributes."""
_REFERENCE_ROWS = 500


@dataclass(frozen=True, eq=False)
class Candidates:
    """All the outside knowledge that an attack has. The order is random, and nothing marks the members."""

    X: Floats
    y: Ints | Floats

    @cached_property
    def isolation(self) -> Floats:
        """How far each row lies from the others. A lonely row is far from any point, member or not."""
        distances = isolation(self.X, np.arange(min(len(self.X), _REFERENCE_ROWS)))
        return distances + 1e-6 * (distances.mean() or 1.0)


@dataclass(frozen=True, eq=False)
class Game:
    """Candidates, and the answer that only the scorer sees."""

    candidates: Candidates
    member: NDArray[np.bool_]

    @classmethod
    def deal(cls, members: Rows, controls: Rows, rng: np.random.Generator) -> "Game":
        inside, outside = (rows.take(rng.permutation(len(rows))[:MOST_ROWS]) for rows in (members, controls))
        order = rng.permutation(len(inside) + len(outside))
        rows = joined([inside, outside]).take(order)
        return cls(Candidates(rows.X.astype(np.float64), rows.y), order < len(inside))

    def judge(self, scores: Floats) -> Scored:
        return Scored(scores[self.member], scores[~self.member])


def joined(pieces: list[Rows]) -> Rows:
    return Rows(*(np.concatenate([getattr(rows, field) for rows in pieces]) for field in ("X", "y", "ids")))

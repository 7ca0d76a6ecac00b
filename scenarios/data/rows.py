"""Encoded rows, the part of them that one party holds, and the whole data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.scenarios.data.cells.column import Column
from wareyard.scenarios.data.features.schema import FeatureSchema
from wareyard.scenarios.data.notes import Note


@dataclass(frozen=True, eq=False)
class Rows:
    """`X` is float32, `y` a class index or a number, and `ids` the rows' places in the whole data.

    Whoever holds them `lacks` some columns of `X`, which are 0. A user may have columns of its `own`,
    which no developer has.
    """

    X: Floats
    y: Ints | Floats
    ids: Ints
    lacks: tuple[int, ...] = ()
    own: Floats | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, index: Ints | slice) -> "Rows":
        own = None if self.own is None else self.own[index]
        return Rows(self.X[index], self.y[index], self.ids[index], self.lacks, own)


@dataclass(frozen=True, eq=False)
class PartRows:
    """What a developer or a peer trains on, and the rows of the same kind that are held out."""

    name: str
    train: Rows
    test: Rows


@dataclass(frozen=True, eq=False)
class Dataset:
    """The truth of a run. Only the driver holds it whole; a party gets its own rows."""

    schema: FeatureSchema
    parts: list[PartRows]
    spare: dict[str, Rows]  # by part, unseen ones too: more rows like its training rows, which nobody holds
    users: list[tuple[str, Rows]]
    test: Rows  # the data's own test set in HMR if it has one, or else all the held-out rows
    rows_read: int
    rows_used: int
    notes: list[Note]  # what was inferred or dropped, and why
    fingerprint: str
    unseen: dict[str, Ints] = field(default_factory=dict)  # the test rows' ids, of parts without a developer
    tables: Column | None = None  # the file or data frame of each row that was read, if there are several
    # In a partition by draws: the ids that users draw on, by group, and controls for each user's rows.
    populations: dict[str, Ints] = field(default_factory=dict)
    user_spare: dict[str, Rows] = field(default_factory=dict)


def joined(pieces: Sequence[Rows]) -> Rows:
    X, y, ids = (np.concatenate([getattr(rows, name) for rows in pieces]) for name in ("X", "y", "ids"))
    return Rows(X, y, ids)


def locate(held: Mapping[str, Rows], party: str, x: Floats, y: int) -> tuple[str, int] | None:
    """The owner of a row that `party` sent, and its position. Of equal rows, one with this label."""
    for labelled, owner in product((True, False), (party, *held)):
        rows = held.get(owner)
        if rows is not None and rows.X.shape[1] == len(x):
            likely = np.flatnonzero(
                (rows.X[:, len(x) // 2] == x[len(x) // 2]) & ((rows.y == y) | (not labelled))
            )
            if len(equal := likely[(rows.X[likely] == x).all(axis=1)]):
                return owner, int(equal[0])
    return None


def without_copies(pieces: Sequence[Rows]) -> list[Rows]:
    """Each piece without the rows that an earlier one has. Planted rows, whose id is negative, stay."""
    ids = np.concatenate([rows.ids for rows in pieces])
    keep = ids < 0
    keep[np.unique(ids, return_index=True)[1]] = True
    masks = np.split(keep, np.cumsum([len(rows) for rows in pieces])[:-1])
    return [
        rows if mask.all() else rows.take(np.flatnonzero(mask))
        for rows, mask in zip(pieces, masks, strict=True)
    ]

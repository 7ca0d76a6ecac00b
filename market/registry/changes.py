"""What happens to a market, as plain values. A store is their sum, and gives them back when it is opened."""

from typing import NamedTuple, TypeAlias

from wareyard.methods.index.tree import Branch


class Key(NamedTuple):
    """Names a submission: its developer, and the exchange in which it came."""

    developer: str
    exchange: int


class Admitted(NamedTuple):
    """A specification as it was sent, and each admitted model's bytes and operations a row."""

    key: Key
    specification: bytes
    models: tuple[tuple[bytes, int], ...]


class Numbered(NamedTuple):
    """The ids that a submission was given: its specification's, and the first of its learnwares'."""

    key: Key
    specification: int
    learnware: int


class Issued(NamedTuple):
    """How many ids have been given out. None is used twice, since users cache anchors by id."""

    specifications: int
    learnwares: int


class Removed(NamedTuple):
    key: Key


class Branched(NamedTuple):
    branches: tuple[Branch, ...]


class Measured(NamedTuple):
    """Losses by learnware, against a developer's labels or, without a `claimant`, by ELSI's Eq. 5."""

    specification: int
    claimant: str | None
    losses: dict[int, float]


class Forgotten(NamedTuple):
    """The losses that no longer hold, because what they were measured against has changed."""

    specification: int
    claimant: str | None


class Distilled(NamedTuple):
    """The generalist, which is empty if none is offered, and the findings of its trial, in MessagePack.

    It replaces any earlier one, and it goes when any of its `sources` is replaced or withdrawn.
    """

    sources: tuple[Key, ...]
    onnx: bytes
    findings: bytes


Change: TypeAlias = Admitted | Numbered | Issued | Removed | Branched | Measured | Forgotten | Distilled

"""What developers, users and the market say to each other (ELSI)."""

from typing import Annotated, ClassVar, Literal

import msgspec

from wareyard.protocol.arrays import Array
from wareyard.protocol.errors import require
from wareyard.protocol.parts import ModelPart, SpecPart
from wareyard.protocol.schema import IDLE, Index, Message, NonNegative, Rule

MAX_ANCHORS = 1024


class Submit(Message, frozen=True):
    kind: ClassVar[str] = "submit"
    specification: SpecPart
    model: ModelPart


class Receipt(Message, frozen=True):
    kind: ClassVar[str] = "receipt"
    learnware: Index | None
    refusal: Literal["kernel", "columns"] | None


class Query(Message, frozen=True):
    kind: ClassVar[str] = "query"


class Upload(Message, frozen=True):
    kind: ClassVar[str] = "upload"
    specification: SpecPart


class Anchors(Message, frozen=True):
    kind: ClassVar[str] = "anchors"
    anchors: Annotated[tuple[SpecPart, ...], msgspec.Meta(min_length=1, max_length=MAX_ANCHORS)]


class Weights(Message, frozen=True):
    kind: ClassVar[str] = "weights"
    weights: Array
    zeta: NonNegative

    def check(self) -> None:
        require(len(self.weights.shape) == 1, "weights must be a vector")
        values = self.weights.values
        require((values >= 0).all() and abs(values.sum() - 1) < 1e-3, "weights must lie on the simplex")


class Delivery(Message, frozen=True):
    kind: ClassVar[str] = "delivery"
    learnware: Index
    model: ModelPart


class NoMatch(Message, frozen=True):
    kind: ClassVar[str] = "no-match"


RULES = (
    Rule(Submit, "developer", "market", (IDLE,), "submitted", "submission"),
    Rule(Receipt, "market", "developer", ("submitted",), "done", "submission"),
    Rule(Query, "user", "market", (IDLE,), "asked", "search"),
    Rule(Upload, "user", "market", (IDLE,), "asked", "search"),
    Rule(Anchors, "market", "user", ("asked",), "answering", "search", opens_round=True),
    Rule(Weights, "user", "market", ("answering",), "asked", "search"),
    Rule(Delivery, "market", "user", ("asked", "answering"), "done", "delivery"),
    Rule(NoMatch, "market", "user", ("asked", "answering"), "done", "delivery"),
)

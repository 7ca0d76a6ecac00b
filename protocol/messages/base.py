"""What a message is made of, and what a row of the rule table says."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, TypeAlias

import msgspec

from wareyard.protocol.limits import MAX_INDEX

Role: TypeAlias = Literal["market", "developer", "user", "peer"]
Phase: TypeAlias = Literal["submission", "search", "delivery", "calibration"]

Index: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=MAX_INDEX)]
NonNegative: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1e300)]

IDLE = "idle"


class Record(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """Fields that travel by position. A later release may only append fields, each with a default.

    A field is a bounded number, a flag, a `Literal`, an `Array`, a `SpecPart`, a `ModelPart`, a `Record`,
    or a bounded tuple of these.
    """


class Message(Record, frozen=True):
    kind: ClassVar[str]

    def check(self) -> None:
        """Raise `Violation` for what the field types cannot say, such as two lengths that must agree."""


@dataclass(frozen=True)
class Rule:
    """In one of the states `before`, `sender` may send `message` to `recipient`, which leads to `after`.

    A state belongs to one exchange between two parties, and starts as `IDLE`. A sender moves on when it
    sends, so a rule that may follow a lost message must allow the states on both sides of it.
    """

    message: type[Message]
    sender: Role
    recipient: Role
    before: tuple[str, ...]
    after: str
    phase: Phase
    opens_round: bool = False
    carries_row: bool = False

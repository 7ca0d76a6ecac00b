"""What a message is, and how its fields are bounded."""

import re
from typing import Annotated, Any, ClassVar, TypeAlias

import msgspec

from wareyard.protocol.limits import MAX_INDEX

Index: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=MAX_INDEX)]
NonNegative: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1e300)]

# Of a kind of message, a role, a state, a phase or a protocol.
NAME_PATTERN = r"\A[a-z-][a-z0-9-]{0,23}\Z"


class Record(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """A group of fields, which travel by position. A later release may only append fields, with defaults."""


class Message(Record, frozen=True):
    """What one party sends to another. Unless its class sets `kind`, `NoMatch` is of the kind "no-match"."""

    kind: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        if "kind" not in vars(cls):
            cls.kind = hyphenated(cls.__name__)

    def check(self) -> None:
        """Raise `Violation` for what the field types cannot say, such as two lengths that must agree."""


def between(low: float, high: float) -> msgspec.Meta:
    """Bounds a number, as in `Annotated[float, between(0, 1)]`."""
    low, high = (int(end) if abs(end) < 2**63 and end == int(end) else end for end in (low, high))
    return msgspec.Meta(ge=low, le=high)


def at_most(count: int) -> msgspec.Meta:
    """Bounds a tuple's length, or the number of an array's values."""
    return msgspec.Meta(extra={"at_most": count})


def derived_from(role: str) -> msgspec.Meta:
    """Tells the audit that a field derives from the rows of this role, and not only from its sender's."""
    return msgspec.Meta(extra={"derived_from": role})


def hyphenated(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", name.strip("_")).lower()

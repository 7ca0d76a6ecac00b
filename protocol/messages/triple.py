"""The one type that has a field for a row."""

from collections.abc import Iterator
from typing import Annotated

from msgspec.structs import astuple

from wareyard.protocol.errors import require
from wareyard.protocol.limits import MAX_ARRAY_VALUES
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import Index, Message, Record, at_most


class Triple(Message, frozen=True):
    """HMR's (x, y, y⁻): a message by itself, or a field of another.

    `example` is Algorithm 1's T, so the two copies of one example share it. `positive` and `negative` say
    whether the recipient is i⁺, i⁻ or both.
    """

    x: Annotated[Array, at_most(MAX_ARRAY_VALUES)]
    y: Index
    wrong: Index
    example: Index = 0
    positive: bool = True
    negative: bool = True

    def check(self) -> None:
        require(len(self.x.shape) == 1, "a triple holds one row")
        require(self.y != self.wrong, "a triple's wrong class is its true one")
        require(self.positive or self.negative, "a triple goes only to i⁺ and i⁻")


def triples_in(record: Record) -> Iterator[Triple]:
    """A triple is never optional or in a tuple, so only records are searched."""
    if isinstance(record, Triple):
        yield record
    for value in astuple(record):
        if isinstance(value, Record):
            yield from triples_in(value)

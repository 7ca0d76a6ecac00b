"""What can happen to a party."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import msgspec

from wareyard.protocol.port import Lost


class _Happening(msgspec.Struct, frozen=True, array_like=True, gc=False):
    pass


class Begin(_Happening, frozen=True, tag=0):
    pass


class Arrival(_Happening, frozen=True, tag=1):
    """`message` is the envelope's number in its lane. `duplicate` says that it has arrived before."""

    message: int
    size: int
    duplicate: bool


class Wake(_Happening, frozen=True, tag=2):
    token: int


class Notice(_Happening, frozen=True, tag=3):
    lost: Lost


Happening: TypeAlias = Begin | Arrival | Wake | Notice


class Event(NamedTuple):
    """Events sort by time, then by the party that caused them, then in the order in which it did."""

    time: float
    source: int
    order: int
    party: int
    what: Happening


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Event]).decode


def pack(events: Sequence[Event]) -> bytes:
    """For the journal."""
    return _encode(events)


def unpack(packed: bytes) -> list[Event]:
    return _decode(packed)

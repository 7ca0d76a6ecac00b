"""What passes between the driver and a host at each step. Most of it is packed, which Ray carries faster."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import msgspec

from wareyard.protocol.crew import Shared
from wareyard.protocol.errors import Reason
from wareyard.protocol.trace.parts import Segment
from wareyard.runtime.events import Event


class _Packed(msgspec.Struct, array_like=True, gc=False):
    pass


class Slice(_Packed):
    """An envelope that lies in one of the call's bundles."""

    bundle: int
    start: int
    end: int


class Turn(_Packed):
    """`envelope` is empty unless the event is an arrival. `worklog` is from an earlier try of the event."""

    lane: int
    event: Event
    envelope: bytes | Slice
    worklog: bytes


class Posting(_Packed, tag=0):
    """An envelope that a party sends. The driver routes it by these fields, and copies the last three."""

    time: float
    recipient: int
    exchange: int
    kind: str
    size: int
    record: bytes
    tail: bytes
    envelope: bytes | Slice


class Waking(_Packed, tag=1):
    time: float
    delay: float
    token: int


class Refusing(_Packed, tag=2):
    time: float
    message: int | None
    reason: Reason
    detail: str


Action: TypeAlias = Posting | Waking | Refusing


class Stepped(NamedTuple):
    """What a host's oldest events led to. `worklogs` names an event by its place among them."""

    actions: bytes
    bundles: list[tuple[Shared, int]]  # each with its size
    segments: list[tuple[int, Segment]]  # each with its lane
    changes: list[object]
    worklogs: dict[int, bytes]


_encode = msgspec.msgpack.Encoder().encode
unpack_turns = msgspec.msgpack.Decoder(list[Turn]).decode
unpack_actions = msgspec.msgpack.Decoder(list[list[Action]]).decode


def pack(items: Sequence[Turn] | Sequence[list[Action]]) -> bytes:
    return _encode(items)

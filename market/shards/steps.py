"""What the market asks of a shard that serves a query, and what it gets back."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import msgspec

from wareyard.market.registry.changes import Distilled, Measured
from wareyard.market.search.base import QueryId
from wareyard.market.search.sketch.trail import Champions, Trail
from wareyard.market.state import Update
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Interruption


class Step(NamedTuple):
    """Answer a message, or without one conclude, from where `taken` earlier steps left the query."""

    query: QueryId
    taken: int
    message: Message | None
    room: Room = Room()
    cut_short: Interruption | None = None
    champions: Champions = {}


class Outcome(NamedTuple):
    """`reply` is None if the search is over. `error` is for the market to raise, should the step's turn come.

    With the last answer comes the `conclusion` that most likely follows.
    """

    reply: Message | None
    flops: int
    mixture: Mapping[int, float]
    trail: Trail | None
    error: Exception | None
    conclusion: "Outcome | None" = None


class Renewal(NamedTuple):
    made: Distilled | None
    flops: int
    trail: Trail


class Over(NamedTuple):
    query: QueryId


# What a shard must hear to keep in step, before its next steps. Bytes are from `pack_losses`.
News: TypeAlias = Update | Distilled | Over | bytes

unpack_losses = msgspec.msgpack.Decoder(list[Measured]).decode


def pack_losses(losses: list[Measured]) -> bytes:
    """Once for all shards. It is empty if they are."""
    return msgspec.msgpack.encode(losses) if losses else b""

"""What can happen to a party."""

from typing import NamedTuple, TypeAlias

from wareyard.protocol.party import Lost


class Begin(NamedTuple):
    pass


class Arrival(NamedTuple):
    """`message` is the envelope's number in the trace. `duplicate` says that it has arrived before."""

    message: int
    data: bytes
    duplicate: bool


class Wake(NamedTuple):
    token: int


Happening: TypeAlias = Begin | Arrival | Wake | Lost


class Event(NamedTuple):
    """Events sort by time, then by the party that caused them, then in the order in which it did."""

    time: float
    source: int
    order: int
    party: int
    what: Happening

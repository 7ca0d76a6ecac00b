"""A party is a state machine without I/O: an event comes in, and messages and timers go out."""

import copy
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, TypeAlias

import numpy as np

from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message, Phase, Role
from wareyard.protocol.roster import Roster

Cause: TypeAlias = Literal["link", "budget"]


@dataclass(frozen=True)
class Received:
    """A message that passed every check. Each arrives once, and in the order its sender sent it."""

    sender: str
    exchange: int
    message: Message


@dataclass(frozen=True)
class Lost:
    """A message that never arrived and never will. Both ends are told, as when a connection is reset."""

    sender: str
    recipient: str
    exchange: int
    kind: str
    cause: Cause


class Port(Protocol):
    """All that a party can see and do. Time is virtual, in seconds since its lane began."""

    lane: str
    now: float
    roster: Roster

    @property
    def rng(self) -> np.random.Generator:
        """This party's own stream in this lane."""

    def send(self, to: str, message: Message, exchange: int = 0) -> bool:
        """False if the message breaks the protocol: it is then recorded as refused, and not sent.

        `exchange` tells one conversation between two parties from another. The party that opens it chooses.
        """

    def size(self, to: str, message: Message, exchange: int = 0) -> int:
        """The bytes that sending it now would take."""

    def room(self, to: str, exchange: int = 0, phase: Phase = "search") -> Room:
        """What the budgets leave for messages to `to`, not counting retries, which a party does not see."""

    def set_timer(self, delay: float, token: int = 0) -> None:
        """Have `wake` called after `delay`, or after the shortest link delay if that is longer."""

    def work(self, flops: float) -> None:
        """Spend virtual time on computation. Later sends and events wait for it."""

    def keep(self, change: object) -> None:
        """Have a change written to the market's store. It is on disk before any later message leaves."""


class Party:
    """Each lane starts with `begin`, and ends with `outcome` once no event is left."""

    name: str
    role: Role

    def restore(self, page: Any) -> None:
        """Take in a page of an earlier store. All pages come before the set-up begins."""

    def begin(self, port: Port) -> None:
        """Heavy work such as training belongs here, where it runs on the party's host."""

    def receive(self, port: Port, got: Received) -> None:
        pass

    def wake(self, port: Port, token: int) -> None:
        pass

    def lost(self, port: Port, notice: Lost) -> None:
        pass

    def fork(self, lane: str) -> Self:
        """The party as the set-up left it, for one method's lane. It must share nothing that changes."""
        return copy.deepcopy(self)

    def outcome(self) -> object:
        """What the scorer is told. No other party sees it."""
        return None

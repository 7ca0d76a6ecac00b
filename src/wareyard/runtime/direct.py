"""Parties joined directly in this process, with no link, clock, budget, seal or trace between them."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message
from wareyard.protocol.party import Party, Port, Received
from wareyard.protocol.roster import Member, Opening, Roster

Post: TypeAlias = deque[tuple[str, Received]]  # each with its recipient


def keyless_roster(parties: Iterable[Party], lanes: Iterable[str]) -> Roster:
    no_key = bytes(32)
    members = tuple(Member(party.name, party.role, no_key, no_key) for party in parties)
    return Roster(Opening(members, tuple(lanes), no_key))


@dataclass
class DirectPort:
    """What a party sends goes to `post`, and what it keeps to `keep`."""

    name: str
    lane: str
    roster: Roster
    rng: np.random.Generator
    post: Post
    keep: Callable[[Any], None] = lambda _: None
    now: float = 0.0

    def send(self, to: str, message: Message, exchange: int = 0) -> bool:
        self.post.append((to, Received(self.name, exchange, message)))
        return True

    def room(self, *_: object) -> Room:
        return Room()

    def work(self, flops: float) -> None:
        """There is no clock to charge."""

    def as_port(self) -> Port:
        """It has no timers, and does not size messages."""
        return cast(Port, self)


def deliver(post: Post, seats: Mapping[str, tuple[Party, DirectPort]]) -> None:
    """Hands over messages in the order of sending, until none is left."""
    while post:
        recipient, received = post.popleft()
        party, port = seats[recipient]
        party.receive(port.as_port(), received)

"""Plays a study's parties against each other with nothing in between: no links, sealing or trace.

The parties and their messages are the product's own, rounding included. Nothing is counted, and messages
arrive in the order of sending. That saves a third of the time where only the losses are wanted.
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wareyard.base import stream
from wareyard.protocol.budget import Room
from wareyard.protocol.party import Party, Received
from wareyard.protocol.roster import SETUP, Member, Opening, Roster
from wareyard.protocol.schema import Message
from wareyard.scenarios.study import Scores, Study


@dataclass
class _Port:
    name: str
    lane: str
    roster: Roster
    seed: int
    queue: deque

    @cached_property
    def rng(self) -> np.random.Generator:
        return stream(self.seed, "party", self.name, self.lane)

    def send(self, to: str, message: Message, exchange: int = 0) -> bool:
        self.queue.append((to, Received(self.name, exchange, message)))
        return True

    def room(self, to: str, exchange: int = 0) -> Room:
        return Room()

    def work(self, flops: float) -> None:
        """There is no clock to charge."""


@dataclass
class _NoTrace:
    roster: Roster

    def messages(self) -> tuple[()]:
        return ()


def play_directly(study: Study, seed: int) -> Scores:
    """The study's scores, with zero for all bytes and times."""
    no_key = bytes(32)
    members = tuple(Member(party.name, party.role, no_key, no_key) for party in study.parties)
    roster = Roster(Opening(members, (SETUP, *study.lanes), no_key))
    outcomes = {SETUP: _play_lane(list(study.parties), SETUP, roster, seed)}
    for lane in study.lanes:
        outcomes[lane] = _play_lane([party.fork(lane) for party in study.parties], lane, roster, seed)
    return study.score(outcomes, _NoTrace(roster))


def _play_lane(parties: list[Party], lane: str, roster: Roster, seed: int) -> dict[str, object]:
    queue = deque()
    seats = {party.name: (party, _Port(party.name, lane, roster, seed, queue)) for party in parties}
    for party, port in seats.values():
        party.begin(port)
    while queue:
        recipient, received = queue.popleft()
        party, port = seats[recipient]
        party.receive(port, received)
    return {party.name: party.outcome() for party in parties}

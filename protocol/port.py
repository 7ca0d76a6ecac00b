"""One party's end of the wire in one lane. Every rule is checked here: when sending, and again on receipt."""

import operator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wareyard.base import stream
from wareyard.protocol.budget import BudgetMeter, Room, Route, cost_of
from wareyard.protocol.errors import Reason, Violation, require
from wareyard.protocol.limits import MAX_INDEX
from wareyard.protocol.messages.base import Message, Phase, Rule
from wareyard.protocol.party import Received
from wareyard.protocol.roster import Roster
from wareyard.protocol.rules import Exchanges, rule_for
from wareyard.protocol.wire import codec, envelope
from wareyard.protocol.wire.envelope import Envelope, Header
from wareyard.protocol.wire.keys import Identity


class Outgoing(NamedTuple):
    time: float
    data: bytes


class Timer(NamedTuple):
    time: float
    delay: float
    token: int


class Refusal(NamedTuple):
    """`message` is the refused one's number in the trace, or None if it was refused before it was sent."""

    time: float
    message: int | None
    reason: Reason
    detail: str


class Kept(NamedTuple):
    change: object


Output = Outgoing | Timer | Refusal | Kept


class Endpoint:
    """Implements `Port`. What the party does is left in `outbox`, for the runtime to collect."""

    def __init__(
        self,
        identity: Identity,
        roster: Roster,
        number: int,
        lane: str,
        meter: BudgetMeter,
        seed: int,
        speed: float,
    ) -> None:
        self.identity = identity
        self.roster = roster
        self.lane = lane
        self.meter = meter
        self.now = 0.0
        self.outbox: list[Output] = []
        self._number = number
        self._lane = roster.lanes.index(lane)
        self._seed = seed
        self._speed = speed
        self._exchanges = Exchanges()
        self._sent = 0
        self._last_seen: dict[int, int] = {}

    @cached_property
    def rng(self) -> np.random.Generator:
        return stream(self._seed, "party", self.roster.name(self._number), self.lane)

    def send(self, to: str, message: Message, exchange: int = 0) -> bool:
        try:
            if not isinstance(message, Message):
                raise Violation("schema", f"a {type(message).__name__} is not a message")
            if not 0 <= exchange <= MAX_INDEX:
                raise Violation("limit", f"{exchange} cannot number an exchange")
            plains = codec.encode(message)
            header = self._header(to, message, exchange, plains)
            envelope.check_address(header, self.roster)
            rule = self._allowed(header)
            envelope.check_fits(header, plains)
            codec.decode(header.kind, plains)
        except Violation as violation:
            self.outbox.append(Refusal(self.now, None, violation.reason, violation.detail))
            return False
        data = envelope.seal(self.identity, self.roster, header, plains)
        self._sent += 1
        self._apply(header, rule, len(data))
        self.outbox.append(Outgoing(self.now, data))
        return True

    def accept(self, data: bytes, vetted: Envelope | None = None) -> Received:
        """Open an envelope from anyone. Raises `Violation`, and then no exchange has moved.

        `vetted` is `data` parsed, if this party's own host has already found its signature good.
        """
        sealed = vetted or envelope.parse(data, self.roster)
        header = sealed.header
        require(header.recipient == self._number, "the message is for another party", "address")
        if not vetted:
            envelope.check_signature(self.roster, header, sealed.commitment, sealed.signature)
        fresh = header.lane == self._lane and header.sequence > self._last_seen.get(header.sender, -1)
        require(fresh, "the message has been sent before", "replay")
        self._last_seen[header.sender] = header.sequence
        rule = self._allowed(header)
        message = codec.decode(header.kind, envelope.unseal(self.identity, self.roster, sealed))
        self._apply(header, rule, len(data))
        return Received(self.roster.name(header.sender), header.exchange, message)

    def size(self, to: str, message: Message, exchange: int = 0) -> int:
        plains = codec.encode(message)
        header = self._header(to, message, exchange, plains)
        return envelope.sealed_size(header, [len(plain.data) for plain in plains])

    def room(self, to: str, exchange: int = 0, phase: Phase = "search") -> Room:
        return self.meter.room(Route(self._number, self.roster.id(to), exchange, phase), self.now)

    def set_timer(self, delay: float, token: int = 0) -> None:
        if not -(2**63) <= operator.index(token) < 2**63:
            raise ValueError(f"a timer's token must fit in 64 bits, and {token} does not")
        self.outbox.append(Timer(self.now, float(delay), int(token)))

    def work(self, flops: float) -> None:
        if not 0 <= flops < float("inf"):
            raise ValueError(f"work takes a finite number of operations, not {flops}")
        self.now += float(flops) / self._speed

    def keep(self, change: object) -> None:
        self.outbox.append(Kept(change))

    def _header(self, to: str, message: Message, exchange: int, plains: list[codec.Plain]) -> Header:
        recipient, payload = self.roster.id(to), sum(len(plain.data) for plain in plains)
        kind = getattr(message, "kind", "")
        return Header(self._lane, self._number, recipient, self._sent, int(exchange), kind, self.now, payload)

    def _allowed(self, header: Header) -> Rule:
        members = self.roster.members
        rule = rule_for(header.kind, members[header.sender].role, members[header.recipient].role)
        self._exchanges.check(rule, header.sender, header.recipient, header.exchange)
        return rule

    def _apply(self, header: Header, rule: Rule, size: int) -> None:
        self._exchanges.advance(rule, header.sender, header.recipient, header.exchange)
        if self.meter.limited:
            route = Route(header.sender, header.recipient, header.exchange, rule.phase)
            self.meter.charge(route, header.time, cost_of(rule, size))

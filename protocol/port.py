"""One party's end of the wire in one lane. Every rule is checked here: when sending, and again on receipt."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from wareyard.base import stream
from wareyard.protocol.budget import BudgetMeter, Room, Route, cost_of
from wareyard.protocol.crew import Expected, Lookahead
from wareyard.protocol.errors import Reason, Violation, require
from wareyard.protocol.limits import MAX_INDEX
from wareyard.protocol.messages.base import Message
from wareyard.protocol.roster import Roster
from wareyard.protocol.rules import ExchangeStates, Rule, RuleTable
from wareyard.protocol.wire import batches, codec, envelope
from wareyard.protocol.wire.envelope import Envelope, Header, Unsigned
from wareyard.protocol.wire.keys import Identity
from wareyard.protocol.worklog import Worklog

Cause: TypeAlias = Literal["link", "budget"]

# So many of the messages that one event leads to are signed one by one, and the rest in batches.
_SIGNED_ALONE = 2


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


class Outgoing(NamedTuple):
    """`sealed` saves parsing `data` again."""

    time: float
    data: bytes
    sealed: Envelope | None = None


class Unsealed(NamedTuple):
    """A checked message, which the runtime seals later, with others."""

    sender: Identity
    header: Header
    plains: list[codec.Plain]


def seal_each(messages: Sequence[Unsealed], roster: Roster) -> list[Outgoing]:
    """Each under a signature of its own. A step is quicker for many in a row."""
    encrypted = [envelope.encrypt(sender, roster, header, plains) for sender, header, plains in messages]
    signatures = [each.sender.sign(it.statement) for each, it in zip(messages, encrypted, strict=True)]
    signed = map(Unsigned.signed, encrypted, signatures)
    return [Outgoing(each.header.time, envelope.encoded(each), each) for each in signed]


class Timer(NamedTuple):
    time: float
    delay: float
    token: int


class Refusal(NamedTuple):
    """`message` is the refused one's number in its lane, or None if it was refused before it was sent."""

    time: float
    message: int | None
    reason: Reason
    detail: str


class Kept(NamedTuple):
    change: object


class Handed(NamedTuple):
    """A message from a port without keys, as it was given."""

    recipient: str
    received: Received


Output: TypeAlias = Outgoing | Unsealed | Timer | Refusal | Kept | Handed


@dataclass(frozen=True)
class Setting:
    """What all the ports of one lane share. `speed` is in operations a virtual second."""

    roster: Roster
    lane: str
    table: RuleTable
    stored: bool
    seed: int
    speed: float = float("inf")


class Port:
    """All that a party can see and do. `now` is virtual time, in seconds since the lane began.

    What the party does is left in `outbox`, for the runtime to `collect`. Without an `identity`, messages are
    neither encoded nor checked, which is for the package's own parties in one process.
    """

    def __init__(
        self,
        setting: Setting,
        number: int,
        meter: BudgetMeter,
        identity: Identity | None,
        lookahead: Lookahead | None = None,
    ) -> None:
        self.roster, self.lane = setting.roster, setting.lane
        self.identity, self.meter = identity, meter
        self.now = 0.0
        self.outbox: list[Output] = []
        self.worklog = Worklog()
        self._checked = lookahead.has_checked if lookahead else None
        self._setting, self._number = setting, number
        self._lane = self.roster.lanes.index(self.lane)
        self._exchanges = ExchangeStates()
        self._sent = self._sent_before = 0  # in all, and before this event
        self._batch: list[tuple[int, Unsigned]] = []  # each with its place in the outbox
        self._last_seen: dict[int, int] = {}

    @cached_property
    def rng(self) -> np.random.Generator:
        """This party's own stream in this lane."""
        return stream(self._setting.seed, "party", self.roster.name(self._number), self.lane)

    def names(self, role: str) -> tuple[str, ...]:
        """The parties of a role, in the same order for everyone."""
        return self.roster.names(role)

    def send(self, to: str, message: Message, exchange: int = 0) -> bool:
        """False if the message breaks the protocol: it is then recorded as refused, and not sent.

        `exchange` tells one conversation between two parties from another. The party that opens it chooses.
        """
        if self.identity is None:
            self.outbox.append(Handed(to, Received(self.roster.name(self._number), exchange, message)))
            return True
        try:
            if not isinstance(message, Message):
                what = f"the class {message.__name__}" if isinstance(message, type) else repr(type(message))
                raise Violation("schema", f"{what} is not a message: send an instance of a Message")
            if not 0 <= exchange <= MAX_INDEX:
                raise Violation("limit", f"{exchange} cannot number an exchange")
            plains = codec.encode(message)
            header = self._header(to, message, exchange, plains)
            envelope.check_address(header, self.roster)
            rule = self._allowed(header)
            envelope.check_fits(header, plains)
            codec.decode(rule, plains, self._checked)
        except Violation as violation:
            self.outbox.append(Refusal(self.now, None, violation.reason, violation.detail))
            return False
        self._post(self.identity, header, plains)
        self._apply(header, rule, self._size(header, plains) if self.meter.limited else 0)
        self._sent += 1
        return True

    def size(self, to: str, message: Message, exchange: int = 0) -> int:
        """The bytes that sending it now would take."""
        plains = codec.encode(message)
        return self._size(self._header(to, message, exchange, plains), plains)

    def room(self, to: str, exchange: int = 0, phase: str = "search") -> Room:
        """What the budgets leave for messages to `to`, not counting retries, which a party does not see."""
        return self.meter.room(Route(self._number, self.roster.id(to), exchange, phase), self.now)

    def set_timer(self, delay: float, token: int = 0) -> None:
        """Have `wake` called after `delay`, or after the shortest link delay if that is longer."""
        if not -(2**63) <= operator.index(token) < 2**63:
            raise ValueError(f"a timer's token must fit in 64 bits, and {token} does not")
        if not abs(delay) < 1e12:
            raise ValueError(f"a timer's delay must be less than 1e12 seconds, and {delay} is not")
        self.outbox.append(Timer(self.now, float(delay), int(token)))

    def work(self, flops: float) -> None:
        """Spend virtual time on computation. Later sends and events wait for it."""
        if not 0 <= flops < float("inf"):
            raise ValueError(f"work takes a finite number of operations, not {flops}")
        self.now += float(flops) / self._setting.speed

    def keep(self, change: object) -> None:
        """Have a change written to the market's store. It is on disk before any later message leaves."""
        if self._setting.stored:
            self.outbox.append(Kept(change))

    def collect(self) -> list[Output]:
        """For the runtime: all that one event led to."""
        self._sign_batch()
        outputs, self.outbox, self._sent_before = self.outbox, [], self._sent
        return outputs

    def unseal(self, sealed: Envelope) -> list[codec.Plain]:
        """For the runtime. This, `read` and `preview` change nothing, and raise `Violation`."""
        assert self.identity is not None
        return envelope.unseal(self.identity, self.roster, sealed)

    def read(self, header: Header, plains: list[codec.Plain]) -> Message:
        return codec.decode(self._rule(header), plains, self._checked)

    def preview(self, vetted: Envelope, length: int, plains: list[codec.Plain]) -> Expected:
        """For a home that looks ahead. Its models are not checked."""
        header, rule = vetted.header, self._rule(vetted.header)
        message, sender = codec.decode(rule, plains, lambda _: True), self.roster.name(header.sender)
        room = self.room(sender, header.exchange).less(cost_of(rule, envelope.link_size(vetted, length)))
        return Expected(sender, header.exchange, message, room)

    def accept(
        self,
        data: bytes,
        vetted: Envelope | None = None,
        plains: list[codec.Plain] | None = None,
        message: Message | None = None,
    ) -> Received:
        """For the runtime: open an envelope from anyone. Raises `Violation`, and then no exchange has moved.

        `vetted` is `data` parsed, if this party's own host has already found its signature good.
        `plains` and `message` are what `unseal` and `read` then gave, if they were called ahead.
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
        if message is None:
            message = self.read(header, plains or self.unseal(sealed))
        self._apply(header, rule, envelope.link_size(sealed, len(data)))
        return Received(self.roster.name(header.sender), header.exchange, message)

    def _post(self, identity: Identity, header: Header, plains: list[codec.Plain]) -> None:
        if self._sent - self._sent_before < _SIGNED_ALONE:
            self.outbox.append(Unsealed(identity, header, plains))
            return
        self._batch.append((len(self.outbox), envelope.encrypt(identity, self.roster, header, plains)))
        self.outbox.append(Outgoing(self.now, b""))
        if len(self._batch) == batches.BATCH:
            self._sign_batch()

    @staticmethod
    def _size(header: Header, plains: list[codec.Plain]) -> int:
        return envelope.sealed_size(header, [len(plain.data) for plain in plains])

    def _sign_batch(self) -> None:
        if self._batch and self.identity:
            signed = envelope.sign_batch(self.identity, self.roster, [each for _, each in self._batch])
            for (place, _), each in zip(self._batch, signed, strict=True):
                self.outbox[place] = Outgoing(each.header.time, envelope.encoded(each), each)
            self._batch = []

    def _header(self, to: str, message: Message, exchange: int, plains: list[codec.Plain]) -> Header:
        recipient, payload = self.roster.id(to), sum(len(plain.data) for plain in plains)
        kind = getattr(message, "kind", "")
        return Header(self._lane, self._number, recipient, self._sent, int(exchange), kind, self.now, payload)

    def _rule(self, header: Header) -> Rule:
        sender, recipient = self.roster.members[header.sender], self.roster.members[header.recipient]
        return self._setting.table.require(header.kind, sender.role, recipient.role)

    def _allowed(self, header: Header) -> Rule:
        rule = self._rule(header)
        self._exchanges.check(rule, header.sender, header.recipient, header.exchange)
        return rule

    def _apply(self, header: Header, rule: Rule, size: int) -> None:
        self._exchanges.advance(rule, header.sender, header.recipient, header.exchange)
        if self.meter.limited:
            route = Route(header.sender, header.recipient, header.exchange, rule.phase)
            self.meter.charge(route, header.time, cost_of(rule, size))

"""A trace as a stream of messages, each with its fate. Payloads are read only when they are asked for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from wareyard.folders import RunFolder, within_reach
from wareyard.protocol.errors import Reason, TraceError, Violation
from wareyard.protocol.messages.base import Message
from wareyard.protocol.port import Cause
from wareyard.protocol.roster import SETUP, Opening, Roster
from wareyard.protocol.rules import Rule, RuleTable
from wareyard.protocol.trace import records
from wareyard.protocol.trace.frames import Frame, find_trace, read_frames, read_preamble
from wareyard.protocol.trace.payloads import Parts, SingleFile
from wareyard.protocol.trace.records import Abandoned, LaneEnd, Refused, RefusedTail, Sent, Transmitted
from wareyard.protocol.trace.tables import BUILT_IN, table_of
from wareyard.protocol.wire import codec, envelope
from wareyard.protocol.wire.envelope import Envelope
from wareyard.protocol.wire.keys import Identity, Secrets

# A trace's messages are gone through many times. Up to this size they are read once, without their payloads.
_KEPT_BYTES, _BYTES_AN_ENTRY = 64 * 2**20, 1200


@dataclass(slots=True)
class Fate:
    """What became of a message. Its attempts span `first` to `last`, and `arrived` is its first arrival."""

    transmissions: int = 0
    first: float = 0.0
    arrived: float | None = None
    last: float = 0.0
    refused: Reason | None = None
    abandoned: Cause | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """One message to one recipient. `size` is the envelope's length, and `payload` the plaintext's."""

    number: int
    lane: str
    time: float
    sender: str
    recipient: str
    sender_role: str
    recipient_role: str
    kind: str
    exchange: int
    size: int
    payload: int
    rule: Rule | None
    fate: Fate
    sent: Sent = field(repr=False)
    frame: Frame = field(repr=False)

    @property
    def accepted(self) -> bool:
        """Whether the recipient acted on it."""
        return self.fate.arrived is not None and self.fate.refused is None

    @property
    def status(self) -> str:
        if self.fate.refused:
            return f"refused ({self.fate.refused})"
        return "accepted" if self.accepted else f"undelivered ({self.fate.abandoned})"

    @property
    def phase(self) -> str | None:
        return self.rule.phase if self.rule else None

    @property
    def bytes(self) -> int:
        """The traffic that it caused, retries included."""
        return self.size * self.fate.transmissions


@dataclass(frozen=True)
class RefusalEntry:
    """`message` is None if it was refused before it was sent. `detail` is None in a redacted trace."""

    lane: str
    time: float
    party: str
    message: int | None
    reason: Reason
    detail: str | None


@dataclass
class _Outline:
    """A lane numbers its own messages. `first` is the number, in the whole trace, of its first one."""

    fates: list[Fate] = field(default_factory=list)
    sent: list[Frame] | None = field(default_factory=list)  # None once they are too many to keep
    kept_bytes: int = 0
    first: int = 0
    refusals: list[tuple[Frame, int]] = field(default_factory=list)  # each with its lane's `first`
    lane_ends: dict[int, Frame] = field(default_factory=dict)

    def keep(self, frame: Frame) -> None:
        self.kept_bytes += _BYTES_AN_ENTRY + len(frame.tail)
        if self.kept_bytes > _KEPT_BYTES:
            self.sent = None
        if self.sent is not None:
            self.sent.append(frame)


class Trace:
    """Opens a run folder, an export, or a trace folder. Damage raises `TraceError`, which names the place."""

    def __init__(self, folder: Path, keys: Path | None = None) -> None:
        self.folder = find_trace(folder)
        self.format, self.redacted = read_preamble(self.folder / records.RECORDS_FILE)
        first = next(self.frames())
        opening = first.record
        assert isinstance(opening, Opening)
        self.roster = Roster(opening)
        try:
            tables = (
                map(table_of, opening.definitions) if self.format > 1 else [BUILT_IN] * len(opening.lanes)
            )
            self.tables: dict[str, RuleTable] = dict(zip(opening.lanes, tables, strict=True))
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise first.damage(f"its protocols are malformed ({error})") from None
        beside = RunFolder(self.folder.resolve().parent).keys
        self._keys = keys or (beside if within_reach(beside) else None)
        self._identities: dict[int, Identity] = {}

    @property
    def home(self) -> RunFolder:
        """The folder whose results and audit belong to this trace."""
        parent = RunFolder(self.folder.parent)
        return parent if parent.trace == self.folder else RunFolder(self.folder)

    @property
    def can_open(self) -> bool:
        """Whether there are payloads, and keys to try on them."""
        return not self.redacted and self._keys is not None

    def recorder(self) -> Identity:
        """Who closed the trace, and signs its seals. It takes the keys."""
        identity = Identity(self._secrets.recorder)
        if identity.signing_key != self.roster.opening.recorder_key:
            raise self._wrong_keys()
        return identity

    def builds_on(self, lane: str) -> tuple[str, ...]:
        """The lanes whose messages belong to this lane's world: the set-up, if it uses that, and itself."""
        definitions = self.roster.opening.definitions
        apart = lane == SETUP or (definitions and not definitions[self.roster.lanes.index(lane)].uses_setup)
        return (lane,) if apart else (SETUP, lane)

    @property
    def message_count(self) -> int:
        return len(self._outline.fates)

    def frames(self) -> Iterator[Frame]:
        return read_frames(self.folder)

    def messages(self) -> Iterator[Entry]:
        """Every message, by lane and then in the order of sending. A forged one is its true origin's."""
        return self._read_messages(self.frames()) if self._entries is None else iter(self._entries)

    @cached_property
    def _entries(self) -> list[Entry] | None:
        frames = self._outline.sent
        return None if frames is None else list(self._read_messages(frames))

    def _read_messages(self, frames: Iterable[Frame]) -> Iterator[Entry]:
        fates, members = self._outline.fates, self.roster.members
        sent = ((frame, frame.record) for frame in frames if isinstance(frame.record, Sent))
        for number, (frame, record) in enumerate(sent):
            header, lane = record.header, self.roster.lanes[record.lane]
            sender, recipient = members[record.origin], members[header.recipient]
            yield Entry(
                number=number,
                lane=lane,
                time=header.time,
                sender=sender.name,
                recipient=recipient.name,
                sender_role=sender.role,
                recipient_role=recipient.role,
                kind=header.kind,
                exchange=header.exchange,
                size=record.size,
                payload=header.payload,
                rule=self.tables[lane].find(header.kind, sender.role, recipient.role),
                fate=fates[number],
                sent=record,
                frame=frame,
            )

    def refusals(self) -> Iterator[RefusalEntry]:
        for frame, first in self._outline.refusals:
            record = frame.record
            assert isinstance(record, Refused)
            detail = None if self.redacted else frame.read_tail(RefusedTail).detail
            lane, party = self.roster.lanes[record.lane], self.roster.name(record.party)
            message = None if record.message is None else first + record.message
            yield RefusalEntry(lane, record.time, party, message, record.reason, detail)

    def open(self, entry: Entry) -> Message:
        """The message as its recipient saw it. One that was not accepted may raise `Violation`."""
        return self.decode(entry, self.plaintexts(entry))

    def decode(self, entry: Entry, plains: list[codec.Plain]) -> Message:
        # One that came by a route that no rule allows has still been seen.
        rules = (rule for rule in self.tables[entry.lane].rules.values() if rule.message.kind == entry.kind)
        if (rule := entry.rule or next(rules, None)) is None:
            raise Violation("schema", f"there is no message of kind {entry.kind!r}")
        return codec.decode(rule, plains)

    def plaintexts(self, entry: Entry) -> list[codec.Plain]:
        return envelope.unseal(self._identity(entry.sent.header.recipient), self.roster, self.envelope(entry))

    def envelope(self, entry: Entry) -> Envelope:
        """The envelope as it crossed the link, which takes no key."""
        return entry.sent.envelope(*self.payloads.read(entry.frame, entry.sent.lane, entry.number))

    @cached_property
    def payloads(self) -> Parts | SingleFile:
        if self.redacted:
            raise TraceError("This trace is redacted: it holds no payloads.")
        if self.format <= records.LAST_SINGLE_CHAIN:
            return SingleFile(self.folder)
        return Parts(self.folder, self._outline.lane_ends)

    @property
    def payload_bytes(self) -> int:
        return self.payloads.size

    def secret(self, number: int) -> bytes:
        """A party's, which opens what it was sent."""
        if len(self._secrets.parties) != len(self.roster.members):
            raise self._wrong_keys()
        return self._secrets.parties[number]

    def _identity(self, number: int) -> Identity:
        if number not in self._identities:
            identity = Identity(self.secret(number))
            if identity.sealing_key != self.roster.members[number].sealing_key:
                raise self._wrong_keys()
            self._identities[number] = identity
        return self._identities[number]

    def _wrong_keys(self) -> TraceError:
        return TraceError(f"The keys in {self._keys} are not this trace's keys.")

    @cached_property
    def _secrets(self) -> Secrets:
        if self._keys is None:
            raise TraceError(f"The payloads in {self.folder} are sealed, and no keys were found beside them.")
        return Secrets.load(self._keys)

    @cached_property
    def _outline(self) -> _Outline:
        """A first pass, which also shows that the chains are whole before any message is handed out."""
        outline = _Outline()
        for frame in self.frames():
            try:
                self._follow(frame, outline)
            except (IndexError, Violation):
                raise frame.damage("it names a party, a lane or a message that does not exist") from None
        return outline

    def _follow(self, frame: Frame, outline: _Outline) -> None:
        fates, first = outline.fates, outline.first
        match record := frame.record:
            case Sent():
                envelope.check_address(record.header, self.roster)
                _ = self.roster.lanes[record.lane], self.roster.members[record.origin]
                fates.append(Fate())
                outline.keep(frame)
            case Transmitted():
                fate = fates[first + record.message]
                if not fate.transmissions:
                    fate.first = record.left
                fate.transmissions += 1
                fate.last = max(fate.last, record.left, record.arrived or 0.0)
                if fate.arrived is None:
                    fate.arrived = record.arrived
            case Abandoned():
                fates[first + record.message].abandoned = record.cause
            case Refused():
                _ = self.roster.lanes[record.lane], self.roster.members[record.party]
                if record.message is not None:
                    fates[first + record.message].refused = record.reason
                outline.refusals.append((frame, first))
            case LaneEnd():
                outline.first = len(fates)
                outline.lane_ends[record.lane] = frame

"""Checks a whole trace, and computes the run's digest."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from wareyard.protocol.errors import TraceError, Violation, require
from wareyard.protocol.rules import Exchanges, rule_for
from wareyard.protocol.trace import records
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.protocol.trace.records import SentTail
from wareyard.protocol.wire import codec, envelope


@dataclass(frozen=True)
class Verified:
    """`digest` is None if the payloads could not be opened, for want of them or of the keys."""

    messages: int
    refusals: int
    digest: str | None


def verify(trace: Trace, advance: Callable[[], None] = lambda: None) -> Verified:
    """Raise `TraceError` at the first fault. A message may break the rules only if it was not accepted."""
    exchanges: defaultdict[str, Exchanges] = defaultdict(Exchanges)
    last_seen: dict[tuple[str, int, int], int] = {}
    digest = _Digest(trace) if trace.can_open else None
    count = stored = 0
    for entry in trace.messages():
        try:
            if entry.accepted:
                _check_rules(trace, entry, exchanges[entry.lane], last_seen)
            if not trace.redacted:
                size = len(records.encode(trace.envelope(entry)))
                require(size == entry.size, f"it has {size} bytes, and was recorded with {entry.size}")
                stored = max([stored, *map(sum, entry.frame.read_tail(SentTail).parts)])
            if digest:
                plains = digest.add(entry)
                if entry.accepted:
                    codec.decode(entry.kind, plains)
        except Violation as violation:
            raise entry.frame.damage(f"message {entry.number} breaks the protocol: {violation}") from None
        count += 1
        advance()
    if not trace.redacted and stored != trace.payload_bytes:
        raise TraceError(f"The trace fails at byte {stored} of {records.PAYLOADS_FILE}: something was added.")
    return Verified(count, sum(1 for _ in trace.refusals()), digest.hex() if digest else None)


def run_digest(trace: Trace) -> str:
    """One hash of who said what, and when. It covers no key or ciphertext, so a rerun reproduces it."""
    digest = _Digest(trace)
    for entry in trace.messages():
        digest.add(entry)
    return digest.hex()


def _check_rules(
    trace: Trace, entry: Entry, exchanges: Exchanges, last: dict[tuple[str, int, int], int]
) -> None:
    sent, header, members = entry.sent, entry.sent.header, trace.roster.members
    envelope.check_signature(trace.roster, header, sent.commitment, sent.signature)
    link = (entry.lane, header.sender, header.recipient)
    require(header.lane == sent.lane and header.sequence > last.get(link, -1), "it is a replay", "replay")
    last[link] = header.sequence
    rule = rule_for(header.kind, members[header.sender].role, members[header.recipient].role)
    exchanges.check(rule, header.sender, header.recipient, header.exchange)
    exchanges.advance(rule, header.sender, header.recipient, header.exchange)


class _Digest:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        cast = [(member.name, member.role) for member in trace.roster.members]
        self._hash = hashlib.sha256(records.encode((cast, trace.roster.lanes)))

    def add(self, entry: Entry) -> list[codec.Plain]:
        try:
            plains = self._trace.plaintexts(entry)
        except Violation:
            if entry.accepted:
                raise
            plains = []
        fate = entry.fate
        ending = (fate.transmissions, fate.arrived, fate.refused, fate.abandoned)
        self._hash.update(records.encode((entry.sent.header, [plain.digest for plain in plains], ending)))
        return plains

    def hex(self) -> str:
        return self._hash.hexdigest()

"""Checks a whole trace, and computes the run's digest."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from wareyard.protocol.errors import Violation, require
from wareyard.protocol.rules import IDLE, ExchangeStates
from wareyard.protocol.trace import records
from wareyard.protocol.trace.digest import Digest
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.protocol.wire import envelope


@dataclass(frozen=True)
class Verified:
    """`digest` is None if the payloads could not be opened, for want of them or of the keys."""

    messages: int
    refusals: int
    digest: str | None


def verify(trace: Trace, advance: Callable[[], None] = lambda: None) -> Verified:
    """Raise `TraceError` at the first fault. A message may break the rules only if it was not accepted."""
    referees = {lane: _Referee(trace) for lane in trace.roster.lanes}
    digest = Digest(trace) if trace.can_open else None
    count = 0
    for entry in trace.messages():
        try:
            referees[entry.lane].follow(entry)
            if not trace.redacted:
                sealed = trace.envelope(entry)
                size = envelope.link_size(sealed, len(records.encode(sealed)))
                require(size == entry.size, f"it has {size} bytes, and was recorded with {entry.size}")
            if digest:
                plains = digest.open(entry)
                if entry.accepted:
                    trace.decode(entry, plains)
        except Violation as violation:
            raise entry.frame.damage(f"message {entry.number} breaks the protocol: {violation}") from None
        count += 1
        advance()
    if not trace.redacted:
        trace.payloads.check_the_rest()
    return Verified(count, sum(1 for _ in trace.refusals()), digest.hex() if digest else None)


def run_digest(trace: Trace) -> str:
    digest = Digest(trace)
    for entry in trace.messages():
        digest.open(entry)
    return digest.hex()


class _Referee:
    """Checks one lane's accepted messages against its rule table."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._exchanges = trace, ExchangeStates()
        self._last: dict[tuple[int, int], int] = {}
        # For one end of an exchange: the state after its last message, and after each that it may read next.
        self._views: defaultdict[tuple[int, int, int], list[str]] = defaultdict(lambda: [IDLE])

    def follow(self, entry: Entry) -> None:
        sent, header, roster = entry.sent, entry.sent.header, self._trace.roster
        in_its_view = self._in_its_senders_view(entry)
        if not entry.accepted:
            return
        envelope.check_signature(roster, header, sent.commitment, sent.signature)
        link = header.sender, header.recipient
        fresh = header.lane == sent.lane and header.sequence > self._last.get(link, -1)
        require(fresh, "it is a replay", "replay")
        self._last[link] = header.sequence
        rule = self._trace.tables[entry.lane].require(header.kind, *(roster.members[n].role for n in link))
        if not in_its_view:
            self._exchanges.check(rule, *link, header.exchange)
        self._exchanges.advance(rule, *link, header.exchange)
        self._views[header.recipient, header.sender, header.exchange].append(rule.after)

    def _in_its_senders_view(self, entry: Entry) -> bool:
        """Where messages cross or are lost, an honest sender's state is not that of the trace's order."""
        header, rule = entry.sent.header, entry.rule
        view = self._views[entry.sent.origin, header.recipient, header.exchange]
        for read, state in enumerate(view):
            if rule and state in rule.before:
                view[: read + 1] = [rule.after]
                return True
        return False

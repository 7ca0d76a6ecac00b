"""Checks a batch's signatures on two threads. They are most of a small message's cost, and free the GIL."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from wareyard.protocol.errors import Violation
from wareyard.protocol.roster import Roster
from wareyard.protocol.wire import envelope
from wareyard.protocol.wire.envelope import Envelope

_WORTH_A_THREAD = 32


def vet(envelopes: Sequence[bytes], roster: Roster) -> list[Envelope | None]:
    """Each that parses and is signed by its sender. For the others, the recipient finds out what is wrong."""

    def each_of(batch: Sequence[bytes]) -> list[Envelope | None]:
        return [_vetted(data, roster) if data else None for data in batch]

    if sum(map(bool, envelopes)) < _WORTH_A_THREAD:
        return each_of(envelopes)
    half = len(envelopes) // 2
    with ThreadPoolExecutor(1) as thread:
        later = thread.submit(each_of, envelopes[half:])
        return each_of(envelopes[:half]) + later.result()


def _vetted(data: bytes, roster: Roster) -> Envelope | None:
    try:
        sealed = envelope.parse(data, roster)
        envelope.check_signature(roster, sealed.header, sealed.commitment, sealed.signature)
    except Violation:
        return None
    return sealed

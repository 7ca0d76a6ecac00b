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
    parsed = [_parsed(data, roster) if data else None for data in envelopes]

    def signed(batch: Sequence[Envelope | None]) -> list[Envelope | None]:
        return [each if each and _is_signed(each, roster) else None for each in batch]

    # A batch's signature is checked once for all its messages, and the rest of their checks keep the GIL.
    if sum(each is not None and envelope.is_signed_alone(each) for each in parsed) < _WORTH_A_THREAD:
        return signed(parsed)
    half = len(parsed) // 2
    with ThreadPoolExecutor(1) as thread:
        later = thread.submit(signed, parsed[half:])
        return signed(parsed[:half]) + later.result()


def _parsed(data: bytes, roster: Roster) -> Envelope | None:
    try:
        return envelope.parse(data, roster)
    except Violation:
        return None


def _is_signed(sealed: Envelope, roster: Roster) -> bool:
    try:
        envelope.check_signature(roster, sealed.header, sealed.commitment, sealed.signature)
    except Violation:
        return False
    return True

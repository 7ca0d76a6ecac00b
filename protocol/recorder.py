"""Writes a trace. The recorder holds no party's key, and opens nothing."""

from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

from wareyard.protocol import records
from wareyard.protocol.endpoint import Refusal
from wareyard.protocol.envelope import Envelope
from wareyard.protocol.keys import Identity
from wareyard.protocol.records import AnyRecord, Closing, Refused, RefusedTail, Sent, SentTail, encode
from wareyard.protocol.roster import Roster


class Recorder:
    """A context manager. The trace gets its closing record only if the block ends without an error."""

    def __init__(self, folder: Path, roster: Roster, identity: Identity) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._identity = identity
        with ExitStack() as files:
            self._records = files.enter_context((folder / records.RECORDS_FILE).open("xb"))
            self._payloads = files.enter_context((folder / records.PAYLOADS_FILE).open("xb"))
            self._files = files.pop_all()
        self._stored: dict[bytes, tuple[int, int]] = {}
        self._chain = records.CHAIN_START
        self._messages = 0
        self._records.write(records.PREAMBLE.pack(records.MAGIC, records.TRACE_FORMAT, 0))
        self.write(roster.opening)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._files:
            if error is None:
                self._payloads.flush()
                self.write(Closing(self._identity.sign(self._chain)))

    def write(self, record: AnyRecord, tail: bytes = b"") -> None:
        encoded = encode(record)
        self._chain = records.link(self._chain, encoded)
        self._records.write(records.frame(encoded, self._chain, tail))

    def sent(self, lane: int, origin: int, envelope: Envelope, size: int) -> int:
        """Record an envelope, and return its number."""
        digests = [records.sha256(part) for part in envelope.parts]
        for digest, part in zip(digests, envelope.parts, strict=True):
            if digest not in self._stored:
                self._stored[digest] = (self._payloads.tell(), len(part))
                self._payloads.write(part)
        places = tuple(self._stored[digest] for digest in digests)
        tail = encode(SentTail(envelope.wrapped, places, records.sha256(b"".join(digests))))
        seal = records.sha256(tail)
        self.write(
            Sent(lane, origin, envelope.header, envelope.commitment, envelope.signature, size, seal), tail
        )
        self._messages += 1
        return self._messages - 1

    def refused(self, lane: int, party: int, refusal: Refusal) -> None:
        tail = encode(RefusedTail(self._identity.derive(b"salt", self._chain)[:16], refusal.detail[:500]))
        self.write(
            Refused(lane, party, refusal.time, refusal.message, refusal.reason, records.sha256(tail)), tail
        )

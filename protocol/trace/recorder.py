"""Writes a trace. The recorder holds no party's key, and opens nothing."""

from array import array
from contextlib import ExitStack, closing
from pathlib import Path
from types import TracebackType
from typing import Self

import msgspec

from wareyard.protocol.port import Refusal
from wareyard.protocol.roster import Opening, Roster
from wareyard.protocol.trace import records
from wareyard.protocol.trace.appender import Appender
from wareyard.protocol.trace.records import (
    AnyRecord,
    Closing,
    Refused,
    RefusedTail,
    Sent,
    SentTail,
    encode,
    sha256,
)
from wareyard.protocol.wire.envelope import Envelope
from wareyard.protocol.wire.keys import Identity


class Recorder:
    """A context manager. The trace gets its closing record only if the block ends without an error.

    Given an unfinished trace, it checks that the run repeats it byte for byte, and then goes on from its end.
    """

    def __init__(self, folder: Path, roster: Roster, identity: Identity) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._identity = identity
        self._stored: dict[bytes, int] = {}
        version = records.TRACE_FORMAT if roster.opening.definitions else 1
        self._chain = records.chain_start(version)
        self._message_offsets = array("Q")
        with ExitStack() as files:
            self._records = files.enter_context(closing(Appender(folder / records.RECORDS_FILE)))
            self._payloads = files.enter_context(closing(Appender(folder / records.PAYLOADS_FILE)))
            self._records.write(records.PREAMBLE.pack(records.MAGIC, version, 0))
            self.write(roster.opening)
            self._files = files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> None:
        with self._files:
            if error is None:
                self._payloads.sync()
                self.write(Closing(self._identity.sign(self._chain)))
                self._records.sync()

    def write(self, record: AnyRecord, tail: bytes = b"") -> int:
        encoded = record.encoded() if isinstance(record, Opening) else encode(record)
        self._chain = records.link(self._chain, encoded)
        return self._records.write(records.frame(encoded, self._chain, tail))

    def sent(self, lane: int, origin: int, envelope: Envelope, size: int) -> int:
        """Record an envelope, and return its number."""
        digests, places = [], []
        for part in envelope.parts:
            digests.append(digest := sha256(part))
            if (offset := self._stored.get(digest)) is None:
                offset = self._stored[digest] = self._payloads.write(part)
            places.append((offset, len(part)))
        tail = encode(SentTail(envelope.wrapped, tuple(places), sha256(b"".join(digests))))
        record = Sent(
            lane, origin, envelope.header, envelope.commitment, envelope.signature, size, sha256(tail)
        )
        self._message_offsets.append(self.write(record, tail))
        return len(self._message_offsets) - 1

    def refused(self, lane: int, party: int, refusal: Refusal) -> None:
        tail = encode(RefusedTail(self._identity.derive(b"salt", self._chain)[:16], refusal.detail[:500]))
        self.write(Refused(lane, party, refusal.time, refusal.message, refusal.reason, sha256(tail)), tail)

    def envelope(self, number: int) -> bytes:
        """A recorded envelope, exactly as it was sent."""
        offset = self._message_offsets[number]
        length, tail_length = records.LENGTHS.unpack(self._records.read(offset, records.LENGTHS.size))
        rest = self._records.read(offset + records.LENGTHS.size, length + len(self._chain) + tail_length)
        sent = msgspec.msgpack.decode(rest[:length], type=Sent)
        tail = msgspec.msgpack.decode(rest[-tail_length:], type=SentTail)
        return encode(sent.envelope(tail, [self._payloads.read(*place) for place in tail.parts]))

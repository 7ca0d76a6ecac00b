"""Writes one lane of a trace: its chain of records, and the segments that hosts send of their parts."""

from array import array
from collections import deque
from pathlib import Path

import msgspec

from wareyard.folders import sync
from wareyard.protocol.port import Refusal
from wareyard.protocol.trace import records
from wareyard.protocol.trace.appender import Appender
from wareyard.protocol.trace.parts import PartIndex, Segment, part_path
from wareyard.protocol.trace.records import (
    Abandoned,
    PartSummary,
    Refused,
    RefusedTail,
    Sent,
    SentTail,
    Transmitted,
    encode,
    sha256,
)
from wareyard.protocol.wire.keys import Identity

_decode_sent = msgspec.msgpack.Decoder(Sent).decode
_decode_tail = msgspec.msgpack.Decoder(SentTail).decode


class LaneLog:
    """The lane must repeat, byte for byte, any records that an earlier attempt left.

    If that attempt ended the lane, `parts` lists its parts, and they stay. Otherwise hosts write new ones.
    """

    def __init__(
        self, folder: Path, lane: int, start: bytes, recorder: Identity, parts: list[PartSummary] | None
    ) -> None:
        folder.mkdir(exist_ok=True)
        self.lane, self._chain, self._recorder = lane, start, recorder
        self._ended, self._parts = parts is not None, {each.number: each for each in parts or ()}
        if not self._ended:
            for stale in folder.glob("part-*"):
                stale.unlink()
        self._folder, self._index = folder, PartIndex(folder)
        self._message_offsets = array("Q")
        self._records = Appender(folder / records.RECORDS_FILE, closed=self._ended)

    def close(self) -> None:
        self._records.close()

    def flush(self) -> None:
        self._records.flush()

    def add_segment(self, segment: Segment) -> None:
        """It comes before the records that name its ciphertexts."""
        if not self._ended:
            with part_path(self._folder, segment.summary.number).open("ab") as file:
                file.write(segment.data)
            self._parts[segment.summary.number] = segment.summary

    def sent(self, record: bytes, tail: bytes) -> int:
        """Record an envelope as its host wrote it down, and return its number in the lane."""
        self._message_offsets.append(self._append(record, tail))
        return len(self._message_offsets) - 1

    def write(self, record: Transmitted | Abandoned) -> None:
        self._append(encode(record), b"")

    def refused(self, party: int, refusal: Refusal) -> None:
        tail = encode(RefusedTail(self._recorder.derive(b"salt", self._chain)[:16], refusal.detail[:500]))
        record = Refused(self.lane, party, refusal.time, refusal.message, refusal.reason, sha256(tail))
        self._append(encode(record), tail)

    def envelope(self, number: int) -> bytes:
        """A recorded envelope, exactly as it was sent."""
        offset = self._message_offsets[number]
        length, tail_length = records.LENGTHS.unpack(self._records.read(offset, records.LENGTHS.size))
        rest = self._records.read(offset + records.LENGTHS.size, length + len(self._chain) + tail_length)
        sent, tail, index = _decode_sent(rest[:length]), _decode_tail(rest[-tail_length:]), self._index
        if not all(name in index.places for name in tail.parts):
            for part in self._parts.values():
                deque(index.extend(part.number, part.size), 0)
        return encode(sent.envelope(tail.wrapped, index.read([index.places[name] for name in tail.parts])))

    def finish(self) -> tuple[bytes, list[PartSummary]]:
        """The head of the chain and the parts, once they are on disk."""
        self._records.finish()
        for number in self._parts:
            sync(part_path(self._folder, number))
        sync(self._folder)
        return self._chain, [self._parts[number] for number in sorted(self._parts)]

    def _append(self, record: bytes, tail: bytes) -> int:
        self._chain = chain = records.link(self._chain, record)
        return self._records.write(records.frame(record, chain, tail))

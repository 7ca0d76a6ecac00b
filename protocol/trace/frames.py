"""Reads a trace's records in order, and checks the chain as it goes."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import msgspec

from wareyard.errors import InputError
from wareyard.protocol.errors import TraceError
from wareyard.protocol.roster import Opening
from wareyard.protocol.trace import records
from wareyard.protocol.trace.records import AnyRecord, Closing, Refused, Sent
from wareyard.protocol.wire.keys import is_signed

T = TypeVar("T")
_HASH = 32
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode = msgspec.msgpack.Decoder(AnyRecord).decode


class Frame(NamedTuple):
    """`position` counts records from 0, and `offset` is the frame's first byte in the file."""

    position: int
    offset: int
    record: AnyRecord
    encoded: bytes
    chain: bytes
    tail: bytes

    def damage(self, what: str) -> TraceError:
        return _damage(self.position, self.offset, what)

    def read_tail(self, kind: type[T]) -> T:
        try:
            return msgspec.msgpack.decode(self.tail, type=kind)
        except _MALFORMED:
            raise self.damage("its sealed part is malformed") from None


def _damage(position: int, offset: int, what: str) -> TraceError:
    return TraceError(
        f"The trace fails at record {position} (byte {offset} of {records.RECORDS_FILE}): {what}."
    )


def read_preamble(path: Path) -> tuple[int, bool]:
    """The trace's format, and whether it is redacted."""
    try:
        with path.open("rb") as file:
            preamble = file.read(records.PREAMBLE.size)
    except OSError as error:
        raise TraceError(f"Cannot read the trace in {path}: {error.strerror}.") from None
    if len(preamble) < records.PREAMBLE.size:
        raise _damage(0, 0, "the trace is cut short")
    magic, version, redacted = records.PREAMBLE.unpack(preamble)
    if magic != records.MAGIC or redacted > 1:
        raise _damage(0, 0, "the file does not begin as a trace does")
    if not 1 <= version <= records.TRACE_FORMAT:
        raise _damage(
            0, 0, f"it has format {version}, and this wareyard reads formats up to {records.TRACE_FORMAT}"
        )
    return version, bool(redacted)


def begun_in_format_1(folder: Path) -> bool:
    """A resumed run goes on in the format in which it began."""
    if not (folder / records.RECORDS_FILE).is_file():
        return False
    with (folder / records.RECORDS_FILE).open("rb") as file:
        return file.read(records.PREAMBLE.size) == records.PREAMBLE.pack(records.MAGIC, 1, 0)


def read_frames(path: Path) -> Iterator[Frame]:
    """Every frame. Raises `TraceError` at the first that is out of place, or if the closing is missing."""
    (version, redacted), end = read_preamble(path), path.stat().st_size
    chain, position, recorder_key = records.chain_start(version), 0, b""
    with path.open("rb") as file:
        file.seek(records.PREAMBLE.size)
        while True:
            frame = _read_frame(file, end, position, chain)
            record = frame.record
            if isinstance(record, Opening) != (position == 0):
                raise frame.damage("a trace has one opening record, which comes first")
            seal = record.seal if isinstance(record, Sent | Refused) and not redacted else None
            if (records.sha256(frame.tail) if frame.tail else None) != seal:
                raise frame.damage("its sealed part was changed, added or removed")
            if isinstance(record, Opening):
                recorder_key = record.recorder_key
            if isinstance(record, Closing):
                if not is_signed(recorder_key, record.signature, chain):
                    raise frame.damage("the closing signature does not cover the records before it")
                if file.tell() != end:
                    raise _damage(position + 1, file.tell(), "something follows the closing record")
                yield frame
                return
            yield frame
            chain, position = frame.chain, position + 1


def _read_frame(file: BinaryIO, end: int, position: int, chain: bytes) -> Frame:
    offset = file.tell()
    if end - offset < records.LENGTHS.size:
        raise _damage(position, offset, "the trace is cut short, before its closing record")
    length, tail_length = records.LENGTHS.unpack(file.read(records.LENGTHS.size))
    if length + _HASH + tail_length > end - file.tell():
        raise _damage(position, offset, "the trace is cut short, or this record's length was changed")
    encoded, stored, tail = file.read(length), file.read(_HASH), file.read(tail_length)
    if records.link(chain, encoded) != stored:
        raise _damage(position, offset, "the chain breaks, so a record was changed, dropped or moved here")
    try:
        return Frame(position, offset, _decode(encoded), encoded, stored, tail)
    except _MALFORMED as error:
        raise _damage(position, offset, f"it is not a record ({error})") from None


def find_trace(folder: Path) -> Path:
    """The trace in a run folder or an export, or the trace folder itself."""
    for candidate in (folder / "trace", folder):
        if any((candidate / name).is_file() for name in (records.RECORDS_FILE, records.PAYLOADS_FILE)):
            return candidate
    if (folder / "trace").is_dir():
        return folder / "trace"
    problem = (
        "holds no trace" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
    )
    raise InputError(f"{folder} {problem}. Give the folder that a run wrote.")

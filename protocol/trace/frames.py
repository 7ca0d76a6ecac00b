"""Reads a trace's records in order, and checks the chain as it goes."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from wareyard.errors import InputError
from wareyard.protocol.errors import TraceError
from wareyard.protocol.roster import Opening
from wareyard.protocol.trace import records
from wareyard.protocol.trace.records import AnyRecord, Closing, LaneEnd, Refused, Sent
from wareyard.protocol.wire.keys import is_signed

T = TypeVar("T")
_HASH = 32
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_SEALED = (Sent, Refused, LaneEnd)
_decode = msgspec.msgpack.Decoder(AnyRecord).decode


class CutShort(TraceError):
    """As a run leaves its trace until it has finished."""


class Frame(NamedTuple):
    """`position` counts the records of its `file` from 0, and `offset` is the frame's first byte there."""

    file: str
    position: int
    offset: int
    record: AnyRecord
    encoded: bytes
    chain: bytes
    tail: bytes

    def damage(self, what: str, kind: type[TraceError] = TraceError) -> TraceError:
        return _damage(self.position, self.offset, what, self.file, kind)

    def read_tail(self, kind: type[T]) -> T:
        try:
            return msgspec.msgpack.decode(self.tail, type=kind)
        except _MALFORMED:
            raise self.damage("its sealed part is malformed") from None


def _damage(
    position: int,
    offset: int,
    what: str,
    file: str = records.RECORDS_FILE,
    kind: type[TraceError] = TraceError,
) -> TraceError:
    return kind(f"The trace fails at record {position} (byte {offset} of {file}): {what}.")


def read_preamble(path: Path) -> tuple[int, bool]:
    """The trace's format, and whether it is redacted."""
    try:
        with path.open("rb") as file:
            preamble = file.read(records.PREAMBLE.size)
    except OSError as error:
        raise TraceError(f"Cannot read the trace in {path}: {error.strerror}.") from None
    if len(preamble) < records.PREAMBLE.size:
        raise _damage(0, 0, "the trace is cut short", kind=CutShort)
    magic, version, redacted = records.PREAMBLE.unpack(preamble)
    if magic != records.MAGIC or redacted > 1:
        raise _damage(0, 0, "the file does not begin as a trace does")
    if not 1 <= version <= records.TRACE_FORMAT:
        raise _damage(
            0, 0, f"it has format {version}, and this wareyard reads formats up to {records.TRACE_FORMAT}"
        )
    return version, bool(redacted)


def read_frames(folder: Path) -> Iterator[Frame]:
    """Every frame, with a lane's before its end. Raises `TraceError` at the first that is out of place."""
    version, redacted = read_preamble(folder / records.RECORDS_FILE)
    run_id, lanes, ended = b"", 0, 0
    for frame in read_root(folder):
        record = frame.record
        if isinstance(record, Opening):
            run_id, lanes = records.sha256(frame.encoded), len(record.lanes)
        elif version <= records.LAST_SINGLE_CHAIN:
            if isinstance(record, LaneEnd):
                raise frame.damage("this format has no such record")
        elif isinstance(record, LaneEnd) and ended <= record.lane < lanes:
            ended += 1
            if record.lane >= ended:
                raise frame.damage(f"the trace is cut short, before the end of lane {ended - 1}", CutShort)
            yield from read_lane(folder, run_id, record, redacted)
        elif not isinstance(record, Closing) or ended != lanes:
            raise frame.damage("the root has the end of each lane, in order, and no other record")
        yield frame


def read_root(folder: Path) -> Iterator[Frame]:
    """The frames of the root alone. Raises `CutShort` if the closing is missing."""
    version, redacted = read_preamble(folder / records.RECORDS_FILE)
    chain, recorder_key = records.chain_start(version), b""
    with _Chain(folder, records.RECORDS_FILE, chain, redacted, records.PREAMBLE.size) as frames:
        while True:
            frame = frames.read()
            record = frame.record
            if isinstance(record, Opening) != (frame.position == 0):
                raise frame.damage("a trace has one opening record, which comes first")
            if isinstance(record, Opening):
                recorder_key = record.recorder_key
            if isinstance(record, Closing):
                if not is_signed(recorder_key, record.signature, chain):
                    raise frame.damage("the closing signature does not cover the records before it")
                if not frames.ended:
                    raise frames.damage("something follows the closing record")
                yield frame
                return
            yield frame
            chain = frame.chain


def read_lane(folder: Path, run_id: bytes, end: LaneEnd, redacted: bool = False) -> Iterator[Frame]:
    name = f"{records.lane_folder(end.lane)}/{records.RECORDS_FILE}"
    with _Chain(folder, name, records.lane_start(run_id, end.lane), redacted) as frames:
        while frames.chain != end.head:
            frame = frames.read()
            record = frame.record
            if isinstance(record, Opening | LaneEnd | Closing):
                raise frame.damage("this record belongs in the root")
            if isinstance(record, Sent | Refused) and record.lane != end.lane:
                raise frame.damage("this record belongs in another lane")
            yield frame
        if not frames.ended:
            raise frames.damage("something follows the lane's last record")


class _Chain(AbstractContextManager["_Chain"]):
    """One file of frames. `chain` is the hash of those that have been read."""

    def __init__(self, folder: Path, name: str, chain: bytes, redacted: bool, start: int = 0) -> None:
        self._name, self.chain, self._redacted = name, chain, redacted
        try:
            self._file = (folder / name).open("rb")
        except OSError as error:
            raise TraceError(f"Cannot read the trace in {folder / name}: {error.strerror}.") from None
        self._end = self._file.seek(0, os.SEEK_END)
        self._position, self._offset = 0, self._file.seek(start)

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def ended(self) -> bool:
        return self._offset == self._end

    def damage(self, what: str, kind: type[TraceError] = TraceError) -> TraceError:
        """At the next frame."""
        return _damage(self._position, self._offset, what, self._name, kind)

    def read(self) -> Frame:
        file, start = self._file, self._offset + records.LENGTHS.size
        if start > self._end:
            raise self.damage("the trace is cut short, before its closing record", CutShort)
        length, tail_length = records.LENGTHS.unpack(file.read(records.LENGTHS.size))
        if (end := start + length + _HASH + tail_length) > self._end:
            raise self.damage("the trace is cut short, or this record's length was changed", CutShort)
        encoded, stored, tail = file.read(length), file.read(_HASH), file.read(tail_length)
        if records.link(self.chain, encoded) != stored:
            raise self.damage("the chain breaks, so a record was changed, dropped or moved here")
        try:
            record = _decode(encoded)
        except _MALFORMED as error:
            raise self.damage(f"it is not a record ({error})") from None
        seal = record.seal if isinstance(record, _SEALED) and not self._redacted else None
        if (records.sha256(tail) if tail else None) != seal:
            raise self.damage("its sealed part was changed, added or removed")
        frame = Frame(self._name, self._position, self._offset, record, encoded, stored, tail)
        self.chain, self._position, self._offset = stored, self._position + 1, end
        return frame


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

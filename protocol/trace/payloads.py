"""Reads a finished trace's ciphertexts, and checks each against the record that names it."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from wareyard.protocol.errors import TraceError
from wareyard.protocol.trace import records
from wareyard.protocol.trace.frames import Frame
from wareyard.protocol.trace.parts import HEAD, PartIndex, Place, part_path
from wareyard.protocol.trace.records import PartSummary, PlacedTail, SentTail, sha256


class Parts:
    """`ends` has the frame that ends each lane."""

    def __init__(self, folder: Path, ends: Mapping[int, Frame]) -> None:
        self._folder, self._ends = folder, ends
        self._summaries = {lane: end.read_tail(list[PartSummary]) for lane, end in ends.items()}
        self._indexes: dict[int, PartIndex] = {}
        self._copies: list[tuple[int, bytes, Place]] = []  # entries that no message is read from

    @property
    def size(self) -> int:
        return sum(each.size for lane in self._summaries.values() for each in lane)

    def read(self, frame: Frame, lane: int, message: int) -> tuple[bytes, list[bytes]]:
        """The wrapped keys, and the ciphertexts."""
        tail, index = frame.read_tail(SentTail), self._index(lane)
        if not all(name in index.places for name in tail.parts):
            raise frame.damage(f"the payload of message {message} is in no part")
        parts = index.read([index.places[name] for name in tail.parts])
        if tuple(map(sha256, parts)) != tail.parts:
            raise frame.damage(f"the payload of message {message} was changed")
        return tail.wrapped, parts

    def check_heads(self) -> None:
        """That each part has its size and its entries. No ciphertext is read."""
        for lane in self._ends:
            self._index(lane)

    def check_the_rest(self) -> None:
        """Once every message has been read. A host that was rebuilt may have stored a ciphertext again."""
        self.check_heads()
        for lane, name, place in self._copies:
            if sha256(*self._index(lane).read([place])) != name:
                raise self._damage(lane, place.part, "was changed")

    def _index(self, lane: int) -> PartIndex:
        if lane not in self._indexes:
            index = PartIndex(self._folder / records.lane_folder(lane))
            for summary in self._summaries[lane]:
                self._take_in(lane, index, summary)
            self._indexes[lane] = index
        return self._indexes[lane]

    def _take_in(self, lane: int, index: PartIndex, summary: PartSummary) -> None:
        size, digest, end = _size(part_path(index.folder, summary.number)), hashlib.sha256(), 0
        if size != summary.size:
            raise self._damage(lane, summary.number, "is cut short" if size < summary.size else "has grown")
        for name, place in index.extend(summary.number, size):
            digest.update(HEAD.pack(name, place.length))
            end = place.offset + place.length
            if index.places[name] != place:
                self._copies.append((lane, name, place))
        if end != size or digest.digest() != summary.digest:
            raise self._damage(lane, summary.number, "was changed")

    def _damage(self, lane: int, part: int, what: str) -> TraceError:
        return self._ends[lane].damage(f"{part_path(Path(records.lane_folder(lane)), part)} {what}")


class SingleFile:
    """Formats 1 and 2."""

    def __init__(self, folder: Path) -> None:
        self._path, self._read = folder / records.PAYLOADS_FILE, 0
        self.size = _size(self._path)

    def read(self, frame: Frame, lane: int, message: int) -> tuple[bytes, list[bytes]]:
        tail, parts = frame.read_tail(PlacedTail), []
        with self._path.open("rb", buffering=0) as file:
            for offset, length in tail.parts:
                if not 0 <= offset <= self.size - length:
                    raise frame.damage(f"the payload of message {message} is cut short")
                file.seek(offset)
                parts.append(file.read(length))
                self._read = max(self._read, offset + length)
        if sha256(b"".join(map(sha256, parts))) != tail.digest:
            raise frame.damage(f"the payload of message {message} was changed")
        return tail.wrapped, parts

    def check_the_rest(self) -> None:
        if self._read != self.size:
            raise TraceError(
                f"The trace fails at byte {self._read} of {self._path.name}: something was added."
            )


def _size(path: Path) -> int:
    try:
        with path.open("rb") as file:
            return file.seek(0, os.SEEK_END)
    except OSError as error:
        raise TraceError(f"Cannot read the payloads in {path}: {error.strerror}.") from None

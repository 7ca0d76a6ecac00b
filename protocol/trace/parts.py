"""A part of a trace: the distinct ciphertexts that one host's parties sent in one lane.

It is a row of entries, each a head and a ciphertext. A head is the ciphertext's hash and its length. Records
name ciphertexts by hash, so they do not depend on which parties shared a host.
"""

import hashlib
import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from wareyard.protocol.trace.records import PartSummary, Sent, SentTail, encode, sha256
from wareyard.protocol.wire.envelope import Envelope

HEAD = struct.Struct("<32sI")


class Segment(NamedTuple):
    """The next bytes of a part, and its summary once they are added."""

    data: bytes
    summary: PartSummary


class PartWriter:
    """For a host, which may not see the run's folder. What it writes leaves in segments."""

    def __init__(self, lane: int, number: int) -> None:
        self._lane, self._number = lane, number
        self._held: set[bytes] = set()
        self._pieces: list[bytes] = []
        self._size, self._digest = 0, hashlib.sha256()

    def write(self, origin: int, envelope: Envelope, size: int) -> tuple[bytes, bytes]:
        """Returns the envelope's record and tail, for the lane's chain."""
        hashes = []
        for ciphertext in envelope.parts:
            hashes.append(name := sha256(ciphertext))
            if name not in self._held:
                self._held.add(name)
                self._digest.update(head := HEAD.pack(name, len(ciphertext)))
                self._pieces += head, ciphertext
        tail = encode(SentTail(envelope.wrapped, tuple(hashes)))
        record = Sent(
            self._lane, origin, envelope.header, envelope.commitment, envelope.signature, size, sha256(tail)
        )
        return encode(record), tail

    def take(self) -> Segment | None:
        """What was written since this was last called."""
        if not self._pieces:
            return None
        data, self._pieces = b"".join(self._pieces), []
        self._size += len(data)
        return Segment(data, PartSummary(self._number, self._size, self._digest.digest()))


class Place(NamedTuple):
    part: int
    offset: int
    length: int


class PartIndex:
    """Finds one lane's ciphertexts. Its parts may still be growing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.places: dict[bytes, Place] = {}
        self._indexed: dict[int, int] = {}

    def extend(self, part: int, size: int) -> Iterator[tuple[bytes, Place]]:
        """Yields each further entry that begins within the part's first `size` bytes."""
        if (offset := self._indexed.get(part, 0)) + HEAD.size > size:
            return
        with part_path(self.folder, part).open("rb") as file:
            while offset + HEAD.size <= size:
                file.seek(offset)
                name, length = HEAD.unpack(file.read(HEAD.size))
                self.places.setdefault(name, place := Place(part, offset + HEAD.size, length))
                offset = self._indexed[part] = place.offset + length
                yield name, place

    def read(self, places: list[Place]) -> list[bytes]:
        found: list[bytes] = []
        for part, group in groupby(places, attrgetter("part")):
            with part_path(self.folder, part).open("rb", buffering=0) as file:
                for _, offset, length in group:
                    file.seek(offset)
                    found.append(file.read(length))
        return found


@lru_cache(maxsize=256)  # Making a path takes longer than reading a message.
def part_path(folder: Path, part: int) -> Path:
    return folder / f"part-{part}"

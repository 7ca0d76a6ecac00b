"""What an unfinished run keeps, so that it need not be done again: parties' heavy work, and lanes' results.

It is one file of entries, which only grows. The first entry says what they all depend on. An entry that is
torn or damaged ends the file, and whatever came after it is worked out again.
"""

import os
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from wareyard.runtime.events import Event
from wareyard.runtime.values import Values

CHECKPOINT_FORMAT = 1

# The lane, the event's order or one of the marks below, and the length. A checksum follows the data.
_HEAD = struct.Struct("<IqQ")
_CHECKSUM = struct.Struct("<I")
_CONDITIONS, _RESULTS = -2, -1


class Checkpoints:
    """Entries that were made under other `conditions`, such as other versions, are dropped."""

    def __init__(self, path: Path, conditions: Mapping[str, Any], values: Values) -> None:
        self._values = values
        self._file = open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        self._places: dict[tuple[int, int], tuple[int, int]] = {}
        self._end = 0
        wanted = msgspec.json.encode({"format": CHECKPOINT_FORMAT, **conditions}, order="sorted")
        try:
            self._take_in()
            self.outdated = self._read(0, _CONDITIONS) not in (wanted, b"")
            if self._read(0, _CONDITIONS) != wanted:
                self._places, self._end = {}, self._file.truncate(0)
                self._write(0, _CONDITIONS, wanted)
        except BaseException:
            self._file.close()
            raise

    def close(self) -> None:
        self._file.close()

    def work(self, lane: int, event: Event) -> bytes:
        """The event's worklog, which may be empty."""
        return self._read(lane, event.order)

    def keep_work(self, lane: int, event: Event, worklog: bytes) -> None:
        self._write(lane, event.order, worklog)

    def results(self, lane: int) -> Any | None:
        data = self._read(lane, _RESULTS)
        return self._values.unpack(data) if data else None

    def keep_results(self, lane: int, results: object) -> None:
        """Results that are not data, as those of a user's own protocol may be, are not kept."""
        try:
            data = self._values.pack(results)
        except TypeError:
            return
        self._write(lane, _RESULTS, data)

    def _take_in(self) -> None:
        file, size = self._file, self._file.seek(0, os.SEEK_END)
        file.seek(0)
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            lane, order, length = _HEAD.unpack(head)
            if (end := self._end + _HEAD.size + length + _CHECKSUM.size) > size:
                break
            if _checksum(head, file.read(length)) != file.read(_CHECKSUM.size):
                break
            self._places[lane, order], self._end = (self._end + _HEAD.size, length), end
        file.truncate(self._end)

    def _read(self, lane: int, order: int) -> bytes:
        if (place := self._places.get((lane, order))) is None:
            return b""
        self._file.seek(place[0])
        return self._file.read(place[1])

    def _write(self, lane: int, order: int, data: bytes) -> None:
        head = _HEAD.pack(lane, order, len(data))
        self._file.writelines((head, data, _checksum(head, data)))
        self._file.flush()
        self._places[lane, order] = self._end + _HEAD.size, len(data)
        self._end += _HEAD.size + len(data) + _CHECKSUM.size


def _checksum(head: bytes, data: bytes) -> bytes:
    return _CHECKSUM.pack(zlib.crc32(data, zlib.crc32(head)))

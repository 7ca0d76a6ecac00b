"""What an unfinished run keeps, so that it need not be done again: parties' heavy work, and lanes' results.

`conditions` says what it all depends on. `lane-N` is a row of entries, each with a checksum. An entry that is
torn or damaged ends its file, and whatever came after it is worked out again.

They hold numbers, text and ONNX files in MessagePack, never pickles, and go once the run has its summary. The
work is developers' models, specifications and labels, peers' trainings, the market's measured losses and the
default method's descents. All else is done again, and must repeat the trace byte for byte.
"""

import os
import shutil
import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from wareyard.folders import write_whole
from wareyard.runtime.events import Event
from wareyard.runtime.values import Values

CHECKPOINT_FORMAT = 1

_HEAD = struct.Struct("<qQ")  # the event's order or `_RESULTS`, and the length
_CHECKSUM = struct.Struct("<I")
_RESULTS = -1


class Checkpoints:
    """They are dropped if one of the `conditions` had another value when they were made."""

    def __init__(self, folder: Path, conditions: Mapping[str, str], values: Values) -> None:
        self._folder, self._values = folder, values
        self._lanes: dict[int, _LaneFile] = {}
        now, earlier = {"format": str(CHECKPOINT_FORMAT), **conditions}, dict[str, str]()
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            earlier = msgspec.json.decode((folder / "conditions").read_bytes(), type=dict[str, str])
        self.changed = [name for name, value in now.items() if earlier.get(name, value) != value]
        if self.changed or "format" not in earlier:
            earlier = {}
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
        write_whole(folder / "conditions", msgspec.json.encode(earlier | now), 0o600)

    def close(self) -> None:
        for each in self._lanes.values():
            each.close()

    def work(self, lane: int, event: Event) -> bytes:
        """The event's worklog, which may be empty."""
        return self._lane(lane).read(event.order)

    def keep_work(self, lane: int, event: Event, worklog: bytes) -> None:
        self._lane(lane).write(event.order, worklog)

    def results(self, lane: int) -> Any | None:
        data = self._lane(lane).read(_RESULTS)
        return self._values.unpack(data) if data else None

    def keep_results(self, lane: int, results: object) -> None:
        """They replace the lane's work, but for the set-up's, from which the other lanes start.

        Results that are not data, as those of a user's own protocol may be, are not kept.
        """
        try:
            data = self._values.pack(results)
        except TypeError:
            return
        if lane:
            self._lane(lane).clear()
        self._lane(lane).write(_RESULTS, data)

    def _lane(self, lane: int) -> "_LaneFile":
        if lane not in self._lanes:
            self._lanes[lane] = _LaneFile(self._folder / f"lane-{lane}")
        return self._lanes[lane]


class _LaneFile:
    def __init__(self, path: Path) -> None:
        self._file = file = open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        self._places: dict[int, tuple[int, int]] = {}
        self._end, size = 0, file.seek(0, os.SEEK_END)
        file.seek(0)
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            order, length = _HEAD.unpack(head)
            if (end := self._end + _HEAD.size + length + _CHECKSUM.size) > size:
                break
            if _checksum(head, file.read(length)) != file.read(_CHECKSUM.size):
                break
            self._places[order], self._end = (self._end + _HEAD.size, length), end
        file.truncate(self._end)

    def close(self) -> None:
        self._file.close()

    def clear(self) -> None:
        self._places, self._end = {}, self._file.truncate(0)

    def read(self, order: int) -> bytes:
        if (place := self._places.get(order)) is None:
            return b""
        self._file.seek(place[0])
        return self._file.read(place[1])

    def write(self, order: int, data: bytes) -> None:
        head = _HEAD.pack(order, len(data))
        self._file.writelines((head, data, _checksum(head, data)))
        self._file.flush()
        self._places[order] = self._end + _HEAD.size, len(data)
        self._end += _HEAD.size + len(data) + _CHECKSUM.size


def _checksum(head: bytes, data: bytes) -> bytes:
    return _CHECKSUM.pack(zlib.crc32(data, zlib.crc32(head)))

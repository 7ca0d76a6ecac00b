"""The events that each host has been through, on disk, so that a dead host can be put through them again."""

import os
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from wareyard.runtime.events import Event, pack, unpack

_HEAD = struct.Struct("<II")  # the host, and the length of its events


class Journal:
    """One lane's events. The file in `folder` has no name, so not even a killed run leaves it behind."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def write(self, host: int, events: Sequence[Event]) -> None:
        packed = pack(events)
        self._file.seek(0, os.SEEK_END)
        self._file.write(_HEAD.pack(host, len(packed)) + packed)

    def read(self, host: int) -> Iterator[list[Event]]:
        """The host's events, in the batches in which they were written."""
        self._file.seek(0)
        while head := self._file.read(_HEAD.size):
            owner, length = _HEAD.unpack(head)
            if owner == host:
                yield unpack(self._file.read(length))
            else:
                self._file.seek(length, os.SEEK_CUR)

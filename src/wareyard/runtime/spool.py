"""Holds envelopes that are on their way: in memory up to a bound, and on disk beyond it."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

_MEMORY_BYTES = 32 * 2**20


class _Spilled(NamedTuple):
    offset: int
    length: int


Held: TypeAlias = bytes | _Spilled


class Spool:
    """An envelope is held until its time to leave comes, and after that `recorded` reads it from the trace.

    The file in `folder` has no name, so not even a killed run leaves it behind.
    """

    def __init__(self, folder: Path, recorded: Callable[[int], bytes]) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._recorded = recorded
        self._room = _MEMORY_BYTES
        self._spilled = self._end = 0
        self._travelling: dict[int, bytes] = {}

    def close(self) -> None:
        self._file.close()

    def hold(self, data: bytes) -> Held:
        if len(data) <= self._room:
            self._room -= len(data)
            return data
        held = _Spilled(self._file.seek(self._end), len(data))
        self._end += self._file.write(data)
        self._spilled += 1
        return held

    def take(self, held: Held) -> bytes:
        """Once for each `hold`."""
        if not isinstance(held, _Spilled):
            self._room += len(held)
            return held
        self._file.seek(held.offset)
        data = self._file.read(held.length)
        self._spilled -= 1
        if not self._spilled:
            self._end = self._file.truncate(0)
        return data

    def remember(self, message: int, data: bytes) -> None:
        """Saves reading a recorded envelope back, if there is room."""
        if len(data) <= self._room:
            self._room -= len(data)
            self._travelling[message] = data

    def forget(self, message: int) -> bytes:
        data = self._travelling.pop(message, b"")
        self._room += len(data)
        return data

    def deliver(self, message: int) -> bytes:
        """A recorded envelope, as often as it is asked for."""
        return self.forget(message) or self._recorded(message)

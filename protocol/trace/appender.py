"""A file that only grows. When a run is resumed, what it already holds is compared, not written again."""

import os
from pathlib import Path

from wareyard.protocol.errors import TraceError


class Appender:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("ab")
        # Reading through the writer's buffer would make it append what it had read.
        self._reader = path.open("rb", buffering=0)
        self._earlier = self._file.tell()
        self.position = 0

    def write(self, data: bytes) -> int:
        """Returns the offset at which the data stands."""
        start = self.position
        if start < self._earlier:
            data = self._follow(data)
        self._file.write(data)
        self.position += len(data)
        return start

    def read(self, offset: int, length: int) -> bytes:
        self._file.flush()
        self._reader.seek(offset)
        return self._reader.read(length)

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._reader.close()
        self._file.close()

    def _follow(self, data: bytes) -> bytes:
        """The part of the data that the file does not hold yet."""
        held = self.read(self.position, min(len(data), self._earlier - self.position))
        if not data.startswith(held):
            raise TraceError(
                f"The run does not repeat itself at byte {self.position:,} of {self._path}: "
                "it is damaged, or the software or the kind of machine has changed. Start the run anew."
            )
        self.position += len(held)
        return data[len(held) :]

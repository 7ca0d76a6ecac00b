"""A file that only grows. When a run is resumed, what it already holds is compared, not written again."""

import os
from pathlib import Path

from wareyard.protocol.errors import TraceError


class Appender:
    """A file that was `closed` must be repeated to its end, and no further."""

    def __init__(self, path: Path, closed: bool = False) -> None:
        self._path, self._closed = path, closed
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
        if data and self._closed:
            raise self._differs()
        self._file.write(data)
        self.position += len(data)
        return start

    def read(self, offset: int, length: int) -> bytes:
        self._file.flush()
        self._reader.seek(offset)
        return self._reader.read(length)

    def flush(self) -> None:
        self._file.flush()

    def finish(self) -> None:
        """Nothing more will be written. Returns once it is all on disk."""
        if self.position < self._earlier:
            raise self._differs()
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._reader.close()
        self._file.close()

    def _follow(self, data: bytes) -> bytes:
        """The part of the data that the file does not hold yet."""
        held = self.read(self.position, min(len(data), self._earlier - self.position))
        if not data.startswith(held):
            raise self._differs()
        self.position += len(held)
        return data[len(held) :]

    def _differs(self) -> TraceError:
        return not_repeated(f"byte {self.position:,} of {self._path}")


def not_repeated(place: str) -> TraceError:
    return TraceError(
        f"The run does not repeat itself at {place}: "
        "it is damaged, or the software or the kind of machine has changed. Start the run anew."
    )

"""Room on disk for what a party cannot hold in memory."""

import os
import tempfile
import weakref
from typing import IO

# The file is written anew once it is half waste, so each byte that is stowed is copied about once more.
_LEAST_WASTE = 2**20


class _Extent:
    __slots__ = ("__weakref__", "offset", "scratch", "size")

    def __init__(self, scratch: "ScratchFile", offset: int, size: int) -> None:
        self.scratch, self.offset, self.size = scratch, offset, size

    def read(self) -> bytes:
        return self.scratch.read(self)

    def __del__(self) -> None:
        self.scratch.waste += self.size


class ScratchFile:
    """Implements `Scratch`. The file is made on first use and has no name, so nothing is left behind.

    The room of what nothing holds any more is given back at the next `stow` or `tidy`.
    """

    def __init__(self) -> None:
        self.size = self.waste = 0
        self._file: IO[bytes] | None = None
        self._extents: weakref.WeakSet[_Extent] = weakref.WeakSet()

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def stow(self, data: bytes) -> _Extent:
        self.tidy()
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as this object)
        self._extents.add(extent := _Extent(self, self._file.seek(0, os.SEEK_END), len(data)))
        self.size += self._file.write(data)
        return extent

    def read(self, extent: _Extent) -> bytes:
        assert self._file
        self._file.seek(extent.offset)
        return self._file.read(extent.size)

    def tidy(self) -> None:
        if not self._file or self.waste < max(self.size / 2, _LEAST_WASTE):
            return
        extents, end = sorted(self._extents, key=lambda each: each.offset), 0
        for extent in extents:  # Each moves towards the start, so the file never needs more room than it has.
            data = self.read(extent)
            extent.offset = self._file.seek(end)
            end += self._file.write(data)
        self.size, self.waste = self._file.truncate(end), 0

"""Room on disk for what a party cannot hold in memory."""

import os
import tempfile
import weakref
from functools import cached_property
from typing import IO


class ScratchFile:
    """Implements `Scratch`. The file is made on first use and has no name, so nothing is left behind."""

    def append(self, data: bytes) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(data)
        return offset

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as this object)
        weakref.finalize(self, file.close)
        return file

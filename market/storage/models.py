"""Where a market's models lie: in memory up to a limit, and beyond it in a nameless temporary file."""

import hashlib
import os
import tempfile
import weakref
from dataclasses import dataclass
from typing import IO

from wareyard.cache import remembered
from wareyard.models.model import Model

IN_MEMORY = 256 * 2**20


@dataclass(frozen=True, slots=True)
class StoredModel:
    """A model's bytes, or their offset in the store's file, and what is known without reading them."""

    digest: bytes
    size: int
    flops: int
    place: "bytes | tuple[ModelStore, int]"

    @property
    def onnx(self) -> bytes:
        return self.place if isinstance(self.place, bytes) else self.place[0].read(self.place[1], self.size)

    def load(self) -> Model:
        """A model from a store is checked here, when it is first used."""
        return remembered(("loaded", self.digest), lambda: Model.from_bytes(self.onnx), self.size)


class ModelStore:
    def __init__(self) -> None:
        self._used = 0
        self._file: IO[bytes] | None = None

    def put(self, onnx: bytes, flops: int) -> StoredModel:
        self._used += len(onnx)
        place = onnx if self._used <= IN_MEMORY else (self, self._append(onnx))
        return StoredModel(hashlib.sha256(onnx).digest(), len(onnx), flops, place)

    def read(self, offset: int, size: int) -> bytes:
        assert self._file is not None
        self._file.seek(offset)
        return self._file.read(size)

    def _append(self, data: bytes) -> int:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the store)
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(data)
        return offset

"""Where a market's models lie: in memory up to a limit, and beyond it in the runtime's scratch space."""

import hashlib
from dataclasses import dataclass

from wareyard.cache import remembered
from wareyard.models.model import Model
from wareyard.protocol.party import Scratch

IN_MEMORY = 256 * 2**20


@dataclass(frozen=True, slots=True)
class StoredModel:
    """A model's bytes, or their offset in the scratch space, and what is known without reading them."""

    digest: bytes
    size: int
    flops: int
    place: bytes | tuple[Scratch, int]

    @property
    def onnx(self) -> bytes:
        return self.place if isinstance(self.place, bytes) else self.place[0].read(self.place[1], self.size)

    def load(self) -> Model:
        """A model from a store is checked here, when it is first used."""
        return remembered(("loaded", self.digest), lambda: Model.from_bytes(self.onnx), self.size)


class ModelStore:
    def __init__(self) -> None:
        self.scratch: Scratch | None = None
        self._used = 0

    def put(self, onnx: bytes, flops: int) -> StoredModel:
        self._used += len(onnx)
        place = (self.scratch, self.scratch.append(onnx)) if self.scratch and self._used > IN_MEMORY else onnx
        return StoredModel(hashlib.sha256(onnx).digest(), len(onnx), flops, place)

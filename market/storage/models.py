"""Where a market's models lie: in memory up to a limit, and beyond it in the runtime's scratch space."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wareyard.base import Floats
from wareyard.cache import Key, remembered, remembered_each
from wareyard.methods.rkme.specification import Specification
from wareyard.models.model import Model, ModelError
from wareyard.protocol.party import Scratch, Stowed

IN_MEMORY = 256 * 2**20
# A model as small as this is quickly checked again, and is no larger than its specification.
SMALL_BYTES = 2**11


class StoredModel(NamedTuple):
    """Where a model's bytes are, and what is known without reading them.

    `checked` is the model without its bytes, if this run has checked it and it is not small.
    """

    digest: bytes
    size: int
    flops: int
    place: Stowed
    checked: Model | None = None

    @property
    def onnx(self) -> bytes:
        return self.place.read()

    def load(self) -> Model:
        """A model from a saved market is checked here, when it is first used."""

        def read() -> Model:
            return replace(self.checked, onnx=self.onnx) if self.checked else Model.from_bytes(self.onnx)

        return remembered(("loaded", self.digest), read, self.size)


def scores_at(model: StoredModel, specification: Specification) -> Floats | None:
    """None if the model fails there."""
    return scores_at_each(model, [specification])[0]


def scores_at_each(model: StoredModel, specifications: Sequence[Specification]) -> list[Floats | None]:
    """Every loss that the market measures starts here.

    A specification's points are one batch, so nothing else that is measured can change its scores.
    """

    def run(keys: Sequence[Key]) -> list[Floats | None]:
        try:
            return [*model.load().scores_on_each([points[key] for key in keys])]
        except ModelError:
            return [None] * len(keys)

    keys = [("scores", model.digest, each.digest) for each in specifications]
    points: dict[Key, Floats] = {key: each.points for key, each in zip(keys, specifications, strict=True)}
    return remembered_each(keys, run, lambda got: 0 if got is None else got.nbytes)


class _InMemory:
    __slots__ = ("_data", "_store")

    def __init__(self, data: bytes, store: "ModelStore") -> None:
        self._data, self._store = data, store
        store.in_memory += len(data)

    def read(self) -> bytes:
        return self._data

    def __del__(self) -> None:
        self._store.in_memory -= len(self._data)


class ModelStore:
    def __init__(self) -> None:
        self.scratch: Scratch | None = None
        self.in_memory = 0

    def put(self, onnx: bytes, flops: int, group: bytes, checked: Model | None = None) -> StoredModel:
        """Models of one `group` are often used together."""
        digest = checked.digest if checked else hashlib.sha256(onnx).digest()
        bare = replace(checked, onnx=b"") if checked and len(onnx) > SMALL_BYTES else None
        return StoredModel(digest, len(onnx), flops, self._stow(onnx, group), bare)

    def tidy(self) -> None:
        """After a change."""
        if self.scratch:
            self.scratch.tidy()

    def scores(self, models: Sequence[StoredModel], where: Specification) -> list[Floats | None]:
        """As `scores_at` gives them."""
        return [scores_at(model, where) for model in models]

    def _stow(self, onnx: bytes, group: bytes) -> Stowed:
        if self.scratch and self.in_memory + len(onnx) > IN_MEMORY:
            return self.scratch.stow(onnx)
        return _InMemory(onnx, self)

"""A sharded market's models: each shard keeps its own in pages, which any process of the market can read."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wareyard.base import Floats
from wareyard.market.storage.models import SMALL_BYTES, ModelStore, StoredModel
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.crew import Crew, Shared

# Reading a model on another node fetches its whole page, and each page costs every shard a handle.
_PAGE_BYTES = 2**20
# Fewer models than this run here in less time than a call takes.
_WORTH_A_CALL = 64


class Page:
    """`shared` is an array of bytes, once its shard has stored it."""

    shared: Shared


class _Small(NamedTuple):
    """Every shard has it, with the catalogue."""

    shard: int
    data: bytes

    def read(self) -> bytes:
        return self.data


class _OnPage(NamedTuple):
    shard: int
    page: Page
    start: int
    end: int

    def read(self) -> bytes:
        return self.page.shared.get()[self.start : self.end].tobytes()


def shard_of(group: bytes, shards: int) -> int:
    return int.from_bytes(group[:4]) % shards


class ShardedStore(ModelStore):
    """A model can be read only after the next `tidy`."""

    def __init__(self, crew: Crew) -> None:
        super().__init__()
        self._crew = crew
        self._open: dict[int, tuple[Page, bytearray]] = {}
        self._storing: list[tuple[Page, object]] = []

    def tidy(self) -> None:
        for shard in list(self._open):
            self._close(shard)
        for page, ticket in self._storing:
            page.shared = self._crew.result(ticket)
        self._storing = []

    def scores(self, models: Sequence[StoredModel], where: Specification) -> list[Floats | None]:
        """As `scores_at` gives them. Each shard runs its own."""
        if len(models) < _WORTH_A_CALL:
            return super().scores(models, where)
        places = defaultdict(list)
        for place, model in enumerate(models):
            assert isinstance(model.place, _Small | _OnPage)
            places[model.place.shard].append(place)
        tickets = [
            self._crew.call(shard, "evaluate", [models[place] for place in own], where)
            for shard, own in places.items()
        ]
        scores: list[Floats | None] = [None] * len(models)
        for own, ticket in zip(places.values(), tickets, strict=True):
            for place, each in zip(own, self._crew.result(ticket), strict=True):
                scores[place] = each
        return scores

    def _stow(self, onnx: bytes, group: bytes) -> _Small | _OnPage:
        shard = shard_of(group, self._crew.size)
        if len(onnx) <= SMALL_BYTES:
            return _Small(shard, onnx)
        page, data = self._open.setdefault(shard, (Page(), bytearray()))
        data += onnx
        place = _OnPage(shard, page, len(data) - len(onnx), len(data))
        if len(data) >= _PAGE_BYTES:
            self._close(shard)
        return place

    def _close(self, shard: int) -> None:
        page, data = self._open.pop(shard)
        self._storing.append((page, self._crew.call(shard, "store", bytes(data))))

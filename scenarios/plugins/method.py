"""A market that answers queries by a researcher's `Method`, in a lane of its own."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from wareyard.base import Floats, stream
from wareyard.errors import InputError
from wareyard.market.flops import FlopCounter
from wareyard.market.search import base as search
from wareyard.market.state import MarketState, Update
from wareyard.market.storage.models import StoredModel
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import (
    MAX_ANCHORS,
    MAX_CANDIDATES,
    Anchor,
    Anchors,
    NoMatch,
    Upload,
    Weights,
)
from wareyard.scenarios.market.protocols import AnchorSearch
from wareyard.scenarios.plugins.bases import Learnware, Method, Query
from wareyard.scenarios.plugins.code import Plugin

CUSTOM_LANE = "custom"


def search_by(plugin: Plugin[Method]) -> AnchorSearch:
    return AnchorSearch(partial(_Method, plugin), plugin.load().uploads)


class _Method(search.SearchMethod):
    """The researcher's class knows learnwares by place. `ids` gives each place's id in the market."""

    def __init__(self, plugin: Plugin[Method], state: MarketState, flops: FlopCounter) -> None:
        super().__init__(state, flops)
        self.plugin, self._rng = plugin, stream(state.seed, CUSTOM_LANE)
        self._own = plugin.make(self._rng)
        self.ids: list[int] = []
        self.current()

    def update(self, update: Update) -> None:
        self.ids = []

    def current(self) -> Method:
        """Prepared again if the market has changed since it was last asked."""
        if not self.ids:
            catalogue = self.state.catalogue
            self.ids, self._own.rng = catalogue.ids.copy(), self._rng
            self._own.learnwares = tuple(
                Learnware(
                    each.developer, catalogue.specifications[each.specification], partial(_run, each.model)
                )
                for each in catalogue.learnwares.values()
            )
            with self.plugin.blamed():
                self._own.prepare()
        return self._own

    def search(self, rng: np.random.Generator) -> search.Search:
        return _Search(self, rng)


def _run(model: StoredModel, X: Floats) -> Floats:
    return model.load().scores(X)


class _Search(search.Search):
    def __init__(self, method: _Method, rng: np.random.Generator) -> None:
        super().__init__(method.state, method.flops, rng)
        self._method, self._plugin = method, method.plugin
        self._upload: Specification | None = None
        self._sent: dict[int, Specification] = {}
        self._named_by: dict[int, int] = {}  # for each specification that was sent, a learnware
        self._weights: dict[int, float] = {}  # for each that was answered
        self._zeta: float | None = None
        self._rounds = 0

    def respond(self, message: Message, room: Room) -> Message | None:
        if isinstance(message, Upload):
            self._upload = message.specification.specification
        elif isinstance(message, Weights):
            by_place = message.by_place()
            if max(by_place) >= len(self._sent):
                raise search.Unsuitable(NoMatch("weights"))
            self._weights = {each: by_place.get(place, 0.0) for place, each in enumerate(self._sent)}
            self._zeta = message.zeta
        return self._next_anchors() if self._rounds < self.state.settings.rounds else None

    def _next_anchors(self) -> Anchors | None:
        own, query = self._ask()
        with self._plugin.blamed():
            asked = own.anchors(query)
            learnwares = [self._id(each, "anchors") for each in (() if asked is None else asked)]
        # Learnwares share specifications, and a repeated anchor would tell the market nothing.
        before, catalogue = len(self._sent), self.state.catalogue
        for each in learnwares:
            specification = catalogue.learnwares[each].specification
            self._sent.setdefault(specification, catalogue.specifications[specification])
            self._named_by.setdefault(specification, each)
        new = list(self._sent)[before:]
        if len(new) > MAX_ANCHORS:
            raise InputError(
                f"{self._plugin} asks for {len(new):,} anchors at once; the limit is {MAX_ANCHORS:,}."
            )
        self._rounds += 1
        return Anchors(tuple(Anchor(each, self.state.anchor(each)) for each in new)) if new else None

    def mixture(self) -> Mapping[int, float]:
        return {each: weight for each, weight in self._weights.items() if weight}

    def pick(self) -> search.Pick:
        own, query = self._ask()
        with self._plugin.blamed():
            picked: Any = own.pick(query)
            places = picked if isinstance(picked, list | tuple) or np.ndim(picked) else [picked]
            learnwares = [self._id(each, "pick") for each in places]
            if not 1 <= len(set(learnwares)) == len(learnwares) <= MAX_CANDIDATES:
                raise InputError(f"`pick` must give from 1 to {MAX_CANDIDATES} places, each once.")
        zeta = self._zeta
        fits = zeta is None or search.resembles(self.mixture(), self._sent, zeta)
        return search.Pick(learnwares[0], None, zeta, fits, dict(enumerate(learnwares[1:], 1)))

    def _ask(self) -> tuple[Method, Query]:
        """The query so far, in today's places. A learnware near to a withdrawn anchor stands in for it."""
        own, catalogue = self._method.current(), self.state.catalogue
        own.rng = self.rng
        weights = self.state.surviving(self._weights, self._sent)
        named = (
            first if (first := self._named_by.get(each, -1)) in catalogue.learnwares else None
            for each in weights
        )
        places = tuple(
            bisect_left(self._method.ids, catalogue.described_by[each][0] if first is None else first)
            for each, first in zip(weights, named, strict=True)
        )
        return own, Query(self._upload, places, np.array(list(weights.values())), self._zeta)

    def _id(self, place: object, hook: str) -> int:
        ids = self._method.ids
        if not isinstance(place, Integral) or not 0 <= int(place) < len(ids):
            raise InputError(f"`{hook}` gave {place!r}, which is no place among {len(ids)} learnwares.")
        return ids[int(place)]

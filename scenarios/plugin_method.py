"""A market that answers queries by a researcher's `Method`, in a lane of its own."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np

from wareyard.base import stream
from wareyard.errors import InputError
from wareyard.market import search
from wareyard.market.market import Market
from wareyard.market.meter import Meter
from wareyard.market.settings import MarketSettings
from wareyard.market.stock import Stock
from wareyard.protocol.budget import Room
from wareyard.protocol.market_messages import MAX_ANCHORS, Anchor, Anchors, NoMatch, Upload, Weights
from wareyard.protocol.market_terms import Terms
from wareyard.protocol.schema import Message
from wareyard.scenarios.plugin_bases import Learnware, Method, Query
from wareyard.scenarios.plugin_code import Plugin

CUSTOM_LANE = "custom"


class PluginMarket(Market):
    def __init__(self, terms: Terms, settings: MarketSettings, seed: int, plugin: Plugin[Method]) -> None:
        super().__init__(terms, settings, seed)
        self._plugin = plugin

    def method(self, lane: str) -> search.Method:
        return _Method(self.stock, self._meter, self._plugin) if lane == CUSTOM_LANE else super().method(lane)


class _Method(search.Method):
    def __init__(self, stock: Stock, meter: Meter, plugin: Plugin[Method]) -> None:
        super().__init__(stock, meter)
        known = stock.catalogue.specifications
        learnwares = tuple(
            Learnware(each.developer, known[each.specification], each.model.scores)
            for each in stock.catalogue.learnwares
        )
        self.plugin, self.own = plugin, plugin.make(stream(stock.seed, CUSTOM_LANE), learnwares=learnwares)
        with plugin.blamed():
            self.own.prepare()

    def search(self, rng: np.random.Generator) -> search.Search:
        return _Search(self, rng)


class _Search(search.Search):
    def __init__(self, method: _Method, rng: np.random.Generator) -> None:
        super().__init__(method.stock, method.meter, rng)
        self._plugin, self._own = method.plugin, method.own
        self._query = Query(None, (), np.zeros(0), None)
        self._sent: dict[int, int] = {}  # for each specification that was sent, the learnware that named it
        self._rounds = 0

    def respond(self, message: Message, room: Room) -> Message | None:
        if isinstance(message, Upload):
            self._query = replace(self._query, specification=message.specification.specification)
        elif isinstance(message, Weights):
            by_place = message.by_place()
            if max(by_place) >= len(self._sent):
                raise search.Unsuitable(NoMatch("weights"))
            weights = np.array([by_place.get(place, 0.0) for place in range(len(self._sent))])
            self._query = Query(self._query.specification, tuple(self._sent.values()), weights, message.zeta)
        return self._next_anchors() if self._rounds < self.stock.settings.rounds else None

    def _next_anchors(self) -> Anchors | None:
        self._own.rng = self.rng
        with self._plugin.blamed():
            asked = self._own.anchors(self._query)
            places = [self._place(each, "anchors") for each in (() if asked is None else asked)]
        # Learnwares share specifications, and a repeated anchor would tell the market nothing.
        before = len(self._sent)
        for place in places:
            self._sent.setdefault(self.stock.catalogue.learnwares[place].specification, place)
        new = list(self._sent)[before:]
        if len(new) > MAX_ANCHORS:
            raise InputError(
                f"{self._plugin} asks for {len(new):,} anchors at once; the limit is {MAX_ANCHORS:,}."
            )
        self._rounds += 1
        return Anchors(tuple(Anchor(each, self.stock.anchor(each)) for each in new)) if new else None

    def mixture(self) -> Mapping[int, float]:
        return {
            each: weight
            for each, weight in zip(self._sent, self._query.weights.tolist(), strict=False)
            if weight
        }

    def pick(self) -> search.Pick:
        self._own.rng = self.rng
        with self._plugin.blamed():
            place = self._place(self._own.pick(self._query), "pick")
        zeta = self._query.zeta
        return search.Pick(place, None, zeta, zeta is None or self.resembles(self.mixture(), zeta))

    def _place(self, value: object, hook: str) -> int:
        count = len(self.stock.catalogue.learnwares)
        if not isinstance(value, Integral) or not 0 <= int(value) < count:
            raise InputError(f"`{hook}` gave {value!r}, which is no place among {count} learnwares.")
        return int(value)

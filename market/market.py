"""The market's state machine. It admits learnwares in the set-up, and then answers queries."""

import copy
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import msgspec

from wareyard.base import stream
from wareyard.market.admission import refusal
from wareyard.market.catalogue import Learnware
from wareyard.market.contenders import ADistance, RandomPick, RkmeTask
from wareyard.market.default import Default
from wareyard.market.elsi import ElsiHash, ElsiTraverse
from wareyard.market.meter import Meter
from wareyard.market.search import Method, Search, Unsuitable
from wareyard.market.settings import MarketSettings
from wareyard.market.stock import Stock
from wareyard.protocol.market_messages import Decline, Interruption, NoMatch, Receipt, Refusal, Submit, Upload
from wareyard.protocol.market_terms import Terms
from wareyard.protocol.party import Lost, Party, Port, Received
from wareyard.protocol.roster import SETUP
from wareyard.protocol.schema import Message

QueryId: TypeAlias = tuple[str, int]  # the user, and the exchange

# By lane, in the order in which results are shown.
METHODS: dict[str, type[Method]] = {
    "default": Default,
    "elsi-hash": ElsiHash,
    "elsi-traverse": ElsiTraverse,
    "rkme-task": RkmeTask,
    "a-distance": ADistance,
    "random": RandomPick,
}


class Inventory(NamedTuple):
    """What the scorer is told after the set-up. `parents` is the tree, by specification; None is the root."""

    learnwares: list[Learnware]
    parents: dict[int, int | None]
    refusals: list[tuple[str, Refusal]]


class Market(Party):
    role = "market"

    def __init__(self, terms: Terms, settings: MarketSettings, seed: int) -> None:
        self.name = "market"
        self._terms, self._settings, self._seed = terms, settings, seed
        self._admitted: dict[tuple[str, int], Submit] = {}
        self._refusals: list[tuple[str, Refusal]] = []
        self._lane = SETUP
        self._meter = Meter()
        self._method: Method | None = None
        self._searches: dict[QueryId, Search] = {}

    @cached_property
    def stock(self) -> Stock:
        """Closes the submitting stage. Sorting keeps the network's timing out of the ids and the tree."""
        admitted = ((key[0], self._admitted[key]) for key in sorted(self._admitted))
        return Stock(admitted, self._terms, self._settings, self._seed)

    def method(self, lane: str) -> Method:
        return METHODS[lane](self.stock, self._meter)

    def fork(self, lane: str) -> Self:
        forked = copy.copy(self)
        forked.stock = self.stock
        forked._lane, forked._meter, forked._searches = lane, Meter(), {}
        return forked

    def begin(self, port: Port) -> None:
        if self._lane != SETUP and self.stock.catalogue.learnwares:
            self._method = self.method(self._lane)
            # Indexing happens between the two stages, so no query waits for it.
            self._meter.take()

    def receive(self, port: Port, got: Received) -> None:
        if isinstance(got.message, Submit):
            port.send(got.sender, self._admit(port, got, got.message), got.exchange)
            return
        query = got.sender, got.exchange
        if self._method is None:
            port.send(got.sender, NoMatch("empty"), got.exchange)
            return
        if query not in self._searches:
            self._searches[query] = self._method.search(stream(self._seed, "search", *query))
        try:
            self._respond(port, query, got.message)
        except Unsuitable as unsuitable:
            del self._searches[query]
            self._reply(port, query, unsuitable.answer)

    def lost(self, port: Port, notice: Lost) -> None:
        """A search that can go no further ends with its best answer so far."""
        query = notice.recipient if notice.sender == self.name else notice.sender, notice.exchange
        if query in self._searches:
            self.conclude(port, query, self._searches.pop(query), notice.cause)

    def conclude(self, port: Port, query: QueryId, search: Search, cut_short: Interruption | None) -> None:
        self._reply(port, query, search.conclude(cut_short))

    def outcome(self) -> Inventory | None:
        if self._lane != SETUP:
            return None
        parents = {node.anchor: node.parent.anchor if node.parent else None for node in self.stock.tree}
        return Inventory(self.stock.catalogue.learnwares, parents, sorted(self._refusals))

    def _admit(self, port: Port, got: Received, submission: Submit) -> Receipt:
        if self._lane != SETUP:
            return Receipt(tuple("closed" for _ in submission.models))
        specification, parts = submission.specification, submission.models
        port.work(len(specification.specification.points) * sum(part.model.flops for part in parts))
        refusals = tuple(
            refusal(self._terms, part.model, specification, self._settings.screen) for part in parts
        )
        self._refusals.extend((got.sender, reason) for reason in refusals if reason)
        kept = tuple(part for part, reason in zip(parts, refusals, strict=True) if not reason)
        self._admitted[got.sender, got.exchange] = msgspec.structs.replace(submission, models=kept)
        return Receipt(refusals)

    def _respond(self, port: Port, query: QueryId, message: Message) -> None:
        if isinstance(message, Upload) and (objection := self._terms.objection(message.specification)):
            raise Unsuitable(NoMatch(objection))
        if isinstance(message, Decline):
            self.conclude(port, query, self._searches.pop(query), "declined")
        elif (question := self._searches[query].respond(message, port.room(*query))) is None:
            self.conclude(port, query, self._searches.pop(query), None)
        else:
            self._reply(port, query, question)

    def _reply(self, port: Port, query: QueryId, message: Message) -> None:
        port.work(self._meter.take())
        port.send(query[0], message, query[1])

"""The market's state machine. It answers queries, and admits, replaces and withdraws at any time."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

from wareyard.base import stream
from wareyard.market.flops import FlopCounter
from wareyard.market.registry.admission import refusal
from wareyard.market.registry.changes import Change, Key
from wareyard.market.search.base import Emptied, Method, Search, Unsuitable
from wareyard.market.search.contenders import ADistance, RandomPick, RkmeTask
from wareyard.market.search.elsi.search import ElsiHash, ElsiTraverse
from wareyard.market.search.sketch.search import Default
from wareyard.market.settings import MarketSettings
from wareyard.market.state import MarketState
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import (
    Decline,
    Interruption,
    NoMatch,
    Receipt,
    Refusal,
    Submit,
    Upload,
    Withdraw,
    Withdrawn,
)
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.party import Lost, Party, Port, Received
from wareyard.protocol.roster import SETUP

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


class Listing(NamedTuple):
    """A learnware without its model. `since` and `until` are virtual times in its lane."""

    developer: str
    specification: int
    digest: bytes
    size: int
    since: float = 0.0
    until: float | None = None


class Inventory(NamedTuple):
    """What the scorer is told after a lane: all that the market held in it, by id, and the tree at its end.

    `parents` is by specification, and None is the root. `events` counts what happened in the lane.
    """

    learnwares: dict[int, Listing]
    parents: dict[int, int | None]
    refusals: list[tuple[str, Refusal]]
    events: Counter[str]


class Market(Party):
    """It answers by the method that its port's lane names."""

    role = "market"

    def __init__(self, terms: Terms, settings: MarketSettings, seed: int) -> None:
        self.name = "market"
        self.state = MarketState(terms, settings, seed)
        self._refusals: list[tuple[str, Refusal]] = []
        self._reset()

    def _reset(self) -> None:
        self._flops = FlopCounter()
        self._methods: dict[str, Method] = {}
        self._searches: dict[QueryId, Search] = {}
        self._listings: dict[int, Listing] = {}
        self._events: Counter[str] = Counter()

    def method(self, lane: str) -> Method:
        return METHODS[lane](self.state, self._flops)

    def restore(self, page: Sequence[Change]) -> None:
        self.state.restore(page)

    def fork(self, lane: str) -> Self:
        forked = copy.copy(self)
        forked.state, forked._refusals = self.state.copy(), self._refusals.copy()
        forked._reset()
        return forked

    def begin(self, port: Port) -> None:
        if port.lane != SETUP:
            self._record(self.state.catalogue.ids, 0.0)
            self._serving(port.lane)
            # Indexing happens between the two stages, so no query waits for it.
            self._flops.take()
            self._keep(port)

    def receive(self, port: Port, got: Received) -> None:
        query, message = (got.sender, got.exchange), got.message
        if isinstance(message, Submit | Withdraw):
            self._reply(port, query, self._change(port, Key(*query), message))
            return
        if query not in self._searches:
            method = None if port.lane == SETUP else self._serving(port.lane)
            rng = stream(self.state.seed, "search", *query)
            self._searches[query] = method.search(rng) if method else Emptied(self.state, self._flops, rng)
        try:
            self._respond(port, query, message)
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

    def abandon(self) -> None:
        """Forget every open query, whose users will not be heard from again."""
        self._searches.clear()

    def outcome(self) -> Inventory:
        self.state.settle()
        self._record([each for each in self.state.catalogue.ids if each not in self._listings], 0.0)
        parents = {node.anchor: node.parent.anchor if node.parent else None for node in self.state.tree}
        return Inventory(self._listings, parents, sorted(self._refusals), self._events)

    def _serving(self, lane: str) -> Method | None:
        """The lane's method, up to date with the state. An empty market has none."""
        self._settle()
        if lane not in self._methods and self.state.catalogue.ids:
            self._methods[lane] = self.method(lane)
        return self._methods.get(lane)

    def _settle(self) -> list[int]:
        """Returns the learnwares that came or went."""
        update = self.state.settle()
        if not self.state.catalogue.ids:
            self._methods.clear()
            for query, search in self._searches.items():
                self._searches[query] = Emptied(self.state, self._flops, search.rng)
        elif update.learnwares:
            for method in self._methods.values():
                method.update(update)
        return update.learnwares

    def _change(self, port: Port, key: Key, message: Submit | Withdraw) -> Message:
        """The set-up's submissions are indexed together at its end, and later ones before their receipt."""
        tree, before = self.state.tree, self.state.holdings.get(key)
        flops, rebuilds = tree.flops, tree.rebuilds
        if isinstance(message, Submit):
            answer: Message = self._admit(port, key, message)
        else:
            answer = Withdrawn(self.state.withdraw(key))
        if port.lane != SETUP and (after := self.state.holdings.get(key)) is not before:
            self._record(self._settle(), port.now)
            self._flops.add(tree.flops - flops)
            self._events["replaced" if before and after else "arrived" if after else "withdrawn"] += 1
            self._events["rebuilds"] += tree.rebuilds - rebuilds
        return answer

    def _admit(self, port: Port, key: Key, submission: Submit) -> Receipt:
        """If no model is admitted, an earlier submission with this key stays."""
        state, specification = self.state, submission.specification
        models = [part.model for part in submission.models]
        port.work(len(specification.specification.points) * sum(model.flops for model in models))
        refusals = tuple(refusal(state.terms, each, specification, state.settings.screen) for each in models)
        self._refusals.extend((key.developer, reason) for reason in refusals if reason)
        if kept := [model for model, reason in zip(models, refusals, strict=True) if not reason]:
            state.admit(key, specification, kept)
        return Receipt(refusals)

    def _record(self, learnwares: Sequence[int], now: float) -> None:
        for number in learnwares:
            if held := self.state.catalogue.learnwares.get(number):
                model = held.model
                self._listings[number] = Listing(
                    held.developer, held.specification, model.digest, model.size, now
                )
            else:
                self._listings[number] = self._listings[number]._replace(until=now)

    def _respond(self, port: Port, query: QueryId, message: Message) -> None:
        if isinstance(message, Upload) and (objection := self.state.terms.objection(message.specification)):
            raise Unsuitable(NoMatch(objection))
        if isinstance(message, Decline):
            self.conclude(port, query, self._searches.pop(query), "declined")
        elif (question := self._searches[query].respond(message, port.room(*query))) is None:
            self.conclude(port, query, self._searches.pop(query), None)
        else:
            self._reply(port, query, question)

    def _reply(self, port: Port, query: QueryId, message: Message) -> None:
        port.work(self._flops.take())
        self._keep(port)
        port.send(query[0], message, query[1])

    def _keep(self, port: Port) -> None:
        """The store follows the set-up and the run's own method, and not those that it is compared with."""
        changes = self.state.take_changes()
        if changes and port.lane in port.roster.lanes[:2]:
            port.keep(changes)

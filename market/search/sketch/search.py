"""The default method: a guided descent on small anchors, and then a shortlist from which the user chooses."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeVar

import numpy as np

from wareyard.market.flops import FlopCounter
from wareyard.market.search.base import Method, Search, Unsuitable
from wareyard.market.search.sketch.appraisal import Appraisal
from wareyard.market.search.sketch.descent import GuidedDescent
from wareyard.market.search.sketch.index import SketchIndex
from wareyard.market.search.sketch.reranker import Reranker
from wareyard.market.state import MarketState, Update
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import (
    Choice,
    Companion,
    Delivery,
    Interruption,
    NoMatch,
    Query,
    Shortlist,
    Sketches,
    Weights,
)
from wareyard.protocol.messages.sketch import SketchSet
from wareyard.protocol.wire.codec import encode

Offer = TypeVar("Offer", Sketches, Shortlist)

# Anchors in the first round and in each later one. Where a budget is short, the next size is tried.
_FIRST_ROUND = (16, 12, 8, 6, 4, 2)
_LATER_ROUND = (10, 6, 3)
_MOST_ROUNDS = 4
# A user whose first choice has just been withdrawn is sent another shortlist, up to so many in all.
_MOST_SHORTLISTS = 3
# Points for each finalist, and the number of candidates.
_SHORTLISTS = (
    ((64, 48, 32, 24, 16, 16), 8),
    ((48, 32, 24, 16, 12, 12), 8),
    ((32, 24, 16, 12, 8), 6),
    ((24, 16, 12, 8), 5),
    ((16, 12, 8), 4),
)
# Upper bounds, for planning: what an envelope and each model in it add, and what a reply takes.
_ENVELOPE, _PART = 250, 100
_REPLY, _REPLY_FOR_AN_ANCHOR = _ENVELOPE + 30, 3
# Errors travel on a log scale, and beyond this range around the typical one their size does not matter.
_ERROR_RANGE = 1e-5, 1e3


class Default(Method):
    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        super().__init__(state, flops)
        self.index = SketchIndex(state)
        self.appraisal = Appraisal(state, flops)

    def update(self, update: Update) -> None:
        self.index.update(update.specifications)
        self.appraisal.forget(update.specifications)

    def search(self, rng: np.random.Generator) -> Search:
        return DefaultSearch(self, rng)


class DefaultSearch(Search):
    """A budget goes first to finding the user, and what is left buys detail on the shortlist."""

    def __init__(self, method: Default, rng: np.random.Generator) -> None:
        super().__init__(method.state, method.flops, rng)
        self._index, self._appraisal = method.index, method.appraisal
        self.descent = GuidedDescent(method.index, method.flops)
        self._cached: frozenset[int] = frozenset()
        self._rounds = self._shortlists = self._listed = self._weighed = 0
        self._choice: tuple[int, ...] = (0,)
        self._starved = False

    def respond(self, message: Message, room: Room) -> Message | None:
        match message:
            case Query():
                self._cached = frozenset(message.cached)
            case Weights() if max(by_place := message.by_place()) < len(self.descent.sent):
                if message.places is None and message.weights.shape[0] > self._weighed:
                    # A user who reached its cap did not weigh the rest, which is not to give them no weight.
                    del self.descent.sent[message.weights.shape[0] :]
                self._weighed = len(self.descent.sent)
                self.descent.learn(by_place, message.zeta)
            case Choice() if max(message.candidates) < self._listed:
                self._choice = message.candidates[: self.state.terms.models]
                again = self._forget_withdrawn() and self._shortlists < _MOST_SHORTLISTS
                return self._shortlist(room) if again else None
            case _:
                raise Unsuitable(NoMatch("weights"))
        return self._next_round(room) or self._shortlist(room)

    def mixture(self) -> Mapping[int, float]:
        return self.descent.shares

    def conclude(self, cut_short: Interruption | None) -> Message:
        cut_short = cut_short or ("budget" if self._starved else None)
        if self.descent.zeta is None:
            return super().conclude(cut_short)
        self._forget_withdrawn()
        first, *others = (self._reranker.candidates[place] for place in self._choice)
        left, companions = self.state.terms.delivery_bytes - _ENVELOPE - self._cost(first), []
        for place, learnware in zip(self._choice[1:], others, strict=True):
            if learnware in self.state.catalogue.learnwares and self._cost(learnware) <= left:
                left -= self._cost(learnware)
                companions.append(Companion(place, learnware, self.state.model(learnware)))
        estimate, zeta, fits = self._reranker.estimate(first), self.descent.zeta, self.descent.fits
        return Delivery(first, self.state.model(first), estimate, zeta, fits, cut_short, tuple(companions))

    @cached_property
    def _reranker(self) -> Reranker:
        """First asked for when the descent is over."""
        limit = self.state.terms.delivery_bytes - _ENVELOPE
        descent = self.descent
        descent.catch_up()
        return Reranker(
            self._appraisal,
            descent.ranked,
            descent.shares,
            lambda learnware: math.isinf(limit) or self._cost(learnware) <= limit,
            self.state.settings.screen,
        )

    def _forget_withdrawn(self) -> bool:
        """Whether the first choice has been withdrawn. The reranker are then held again."""
        if self._reranker.candidates[self._choice[0]] in self.state.catalogue.learnwares:
            return False
        del self._reranker
        self._choice = (0,)
        return True

    def _cost(self, learnware: int) -> int:
        return _PART + len(self.state.model(learnware).data)

    def _next_round(self, room: Room) -> Message | None:
        # Of two rounds or more, the last is kept for the shortlist.
        last_chance = self._rounds > 0 and min(room.rounds, room.messages // 2) < 2
        if last_chance or self._rounds == _MOST_ROUNDS or self.descent.settled:
            return None
        proposals = (
            self.descent.propose(count) for count in (_LATER_ROUND if self._rounds else _FIRST_ROUND)
        )
        offers = (Sketches(self._pack(ids)) for ids in proposals if ids)
        weighed = len(self.descent.sent) + (_LATER_ROUND if self._rounds else _FIRST_ROUND)[0]
        if offer := _first_affordable(offers, room, _REPLY + _REPLY_FOR_AN_ANCHOR * weighed):
            self._rounds += 1
            self.descent.send(offer.anchors.ids)
        return offer

    def _pack(self, ids: list[int]) -> SketchSet:
        named = {each for each in ids if each in self._cached and each >= self._index.regridded}
        sketches = [None if each in named else self._index.sketch(each) for each in ids]
        return SketchSet.pack(ids, sketches, self._index.grain)

    def _shortlist(self, room: Room) -> Message | None:
        offers = (self._list(*shape) for shape in _SHORTLISTS if self.descent.zeta is not None)
        offer = _first_affordable(offers, room, _REPLY)
        self._shortlists += 1
        self._listed, self._starved = (offer.errors.shape[0], False) if offer else (0, True)
        return offer

    def _list(self, sizes: tuple[int, ...], count: int) -> Shortlist:
        reranker, sketches, columns = self._reranker, [], []
        for claim, size in zip(reranker.finalists, sizes, strict=False):
            sketch, averaging = self._index.merged(claim.specification, size)
            sketches.append(sketch)
            columns.append(self._appraisal.errors(reranker.candidates[:count], claim) @ averaging.T)
        errors = np.hstack(columns)
        typical = np.clip(np.median(errors.mean(axis=1)), 1e-60, 1e70)
        logarithms = np.log(np.clip(errors, *(typical * bound for bound in _ERROR_RANGE)))
        ids = [claim.specification for claim in reranker.finalists[: len(sizes)]]
        # Fewer distinct values compress better, and the rounding averages out over the points.
        packed = Array.pack(np.rint(4 * logarithms) / 4, "8-bit", compress=True)
        return Shortlist(SketchSet.pack(ids, sketches, self._index.grain), packed)


def _first_affordable(offers: Iterable[Offer], room: Room, reply: int) -> Offer | None:
    """An offer is worth its bytes only if the user can afford to answer it."""
    if room.rounds < 1 or room.messages < 2:
        return None
    return next(
        (each for each in offers if _ENVELOPE + len(encode(each)[0].data) + reply <= room.bytes), None
    )

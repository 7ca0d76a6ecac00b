"""The default method: a guided descent on small anchors, and then a shortlist from which the user chooses."""

import math
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import partial
from typing import Self, TypeVar

import numpy as np

from wareyard.base import Floats
from wareyard.market.flops import FlopCounter
from wareyard.market.search.base import ENVELOPE_BYTES, Pick, Search, SearchMethod, Unsuitable, shallow_copy
from wareyard.market.search.sketch.appraisal import Appraisal, Claim
from wareyard.market.search.sketch.descent import GuidedDescent
from wareyard.market.search.sketch.generalist import Generalist
from wareyard.market.search.sketch.index import SketchIndex
from wareyard.market.search.sketch.reranker import Reranker
from wareyard.market.state import MarketState, Update
from wareyard.methods.sketch.sketch import Sketch
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Interruption, NoMatch, Query, Weights
from wareyard.protocol.messages.sketch import Choice, Shortlist, Sketches, SketchSet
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
# Upper bounds, for planning: the bytes that a reply takes.
_REPLY, _REPLY_FOR_AN_ANCHOR = ENVELOPE_BYTES + 30, 3
# Errors travel on a log scale, and beyond this range around the typical one their size does not matter.
_ERROR_RANGE = 1e-9, 1e4


class SketchMethod(SearchMethod):
    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        super().__init__(state, flops)
        self.index = SketchIndex(state)
        self.appraisal = Appraisal(state, flops)
        self.generalist = Generalist(state, self.appraisal, self.index, flops)
        self.generalist.refresh()

    def update(self, update: Update) -> None:
        self.index.update(update.specifications)
        self.appraisal.forget(update.specifications)

    def search(self, rng: np.random.Generator) -> Search:
        return SketchSearch(self, rng)


class Stage(Enum):
    """What the search is waiting for. A stage leads only to itself or to a later one."""

    OPENING = auto()  # the query
    DESCENDING = auto()  # weights for the sketches that were sent
    CHOOSING = auto()  # a choice from the shortlist
    CHOSEN = auto()  # nothing
    STARVED = auto()  # nothing: the budget had no room for a shortlist


class SketchSearch(Search):
    """A budget goes first to finding the user, and what is left buys detail on the shortlist."""

    def __init__(self, method: SketchMethod, rng: np.random.Generator) -> None:
        super().__init__(method.state, method.flops, rng)
        self.stage = Stage.OPENING
        self.descent = GuidedDescent(method.index, method.flops, method.state.worklog)
        self._index, self._appraisal, self._generalist = method.index, method.appraisal, method.generalist
        self._cached: frozenset[int] = frozenset()
        self._rounds = self._shortlists = 0
        self._reranker: Reranker  # from the end of the descent on
        self._listed = 0  # candidates on the shortlist
        self._choice: tuple[int, ...] = (0,)
        self._with_generalist = False

    def respond(self, message: Message, room: Room) -> Message | None:
        match self.stage, message:
            case Stage.OPENING, Query(cached):
                self._cached = frozenset(cached)
            case Stage.DESCENDING, Weights() as weights if max(weights.by_place()) < len(self.descent.sent):
                dense = weights.weights.shape[0] if weights.places is None else None
                self.descent.learn(weights.by_place(), weights.zeta, dense)
            case Stage.CHOOSING, Choice(candidates, generalist) if max(candidates) < self._listed:
                self._with_generalist = generalist and self.state.terms.models > 1
                self.stage = Stage.CHOSEN
                self._choice = candidates[: self.state.terms.models - self._with_generalist]
                if self._first_choice_is_held() or self._shortlists == _MOST_SHORTLISTS:
                    return None
                return self._shortlist(room)
            case _:
                raise Unsuitable(NoMatch("weights"))
        if offer := self._next_round(room):
            self.stage = Stage.DESCENDING
            return offer
        return self._shortlist(room)

    def copy(self) -> Self:
        twin = super().copy()
        twin.descent = shallow_copy(self.descent)
        return twin

    def mixture(self) -> Mapping[int, float]:
        return self.descent.shares

    def pick(self) -> Pick:
        if self.descent.zeta is None:
            return super().pick()
        if self.stage is Stage.DESCENDING or not self._first_choice_is_held():
            self._rerank()
        first, *others = (self._reranker.candidates[place] for place in self._choice)
        companions = dict(zip(self._choice[1:], others, strict=True))
        estimate, generalist = (
            self._reranker.estimate(first),
            self._generalist.part if self._with_generalist else None,
        )
        return Pick(first, estimate, self.descent.zeta, self.descent.fits, companions, generalist)

    def conclude(self, cut_short: Interruption | None) -> Message:
        return super().conclude(cut_short or ("budget" if self.stage is Stage.STARVED else None))

    def _rerank(self) -> None:
        """Names the finalists and the candidates. Until the user chooses, the first candidate stands."""
        descent, limit = self.descent, self.state.terms.delivery_bytes - ENVELOPE_BYTES
        descent.catch_up()
        self._choice, self._with_generalist = (0,), False
        self._reranker = Reranker(
            self._appraisal,
            descent.ranked,
            descent.shares,
            lambda learnware: math.isinf(limit) or self.cost(learnware) <= limit,
            self.state.settings.screen,
        )

    def _first_choice_is_held(self) -> bool:
        return self._reranker.candidates[self._choice[0]] in self.state.catalogue.learnwares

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
        offer = None
        if self.descent.zeta is not None:
            self._rerank()
            offer = _first_affordable(self._offers(), room, _REPLY)
        self._shortlists += 1
        self.stage, self._listed = (Stage.CHOOSING, offer.errors.shape[0]) if offer else (Stage.STARVED, 0)
        return offer

    def _offers(self) -> Iterator[Shortlist]:
        """The largest first. The last resort is the smallest, with nothing that serves only a stranger."""
        for shape in _SHORTLISTS:
            yield (offer := self._list(*shape))
        yield Shortlist(offer.finalists, offer.errors)

    def _list(self, sizes: tuple[int, ...], count: int) -> Shortlist:
        claims, candidates = self._reranker.finalists[: len(sizes)], self._reranker.candidates[:count]
        offered, sketches, columns = self._has_room_for_generalist(), [], []
        for claim, size in zip(claims, sizes, strict=False):
            own = [self._generalist.errors(claim)] if offered else []
            detail = partial(self._detail, claim, size, candidates, own)
            steps, levels, column = self.state.worklog.arrays("finalist", detail)
            sketches.append(Sketch(steps, levels))
            columns.append(column)
        errors = np.hstack(columns)
        typical = np.clip(np.median(errors.mean(axis=1)), 1e-60, 1e70)
        logarithms = np.log(np.clip(errors, *(typical * bound for bound in _ERROR_RANGE)))
        return Shortlist(
            SketchSet.pack([claim.specification for claim in claims], sketches, self._index.grain),
            _coarse(logarithms[: len(candidates)]),
            tuple(claim.noise for claim in claims),
            self._generalist.outlook,
            _coarse(logarithms[len(candidates) :]) if offered else None,
        )

    def _detail(self, claim: Claim, size: int, candidates: list[int], own: list[Floats]) -> list[Floats]:
        """A finalist's sketch, and the errors at its points. `own` are the generalist's."""
        sketch, averaging = self._index.merged(claim.specification, size)
        return [*sketch, np.vstack([self._appraisal.errors(candidates, claim), *own]) @ averaging.T]

    def _has_room_for_generalist(self) -> bool:
        terms, part = self.state.terms, self._generalist.part
        if part is None or terms.models == 1:
            return False
        limit = terms.delivery_bytes - 2 * ENVELOPE_BYTES - len(part.data)
        return math.isinf(limit) or self.cost(self._reranker.candidates[0]) <= limit


def _coarse(logarithms: Floats) -> Array:
    """Fewer distinct values compress better, and the rounding averages out over the points."""
    return Array.pack(np.rint(4 * logarithms) / 4, "8-bit", compress=True)


def _first_affordable(offers: Iterable[Offer], room: Room, reply: int) -> Offer | None:
    """An offer is worth its bytes only if the user can afford to answer it."""
    if room.rounds < 1 or room.messages < 2:
        return None
    if math.isinf(room.bytes):
        return next(iter(offers), None)
    return next(
        (each for each in offers if ENVELOPE_BYTES + len(encode(each)[0].data) + reply <= room.bytes), None
    )

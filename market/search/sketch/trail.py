"""All that ties one default query to the others, so that a shard can run it ahead of its turn.

Queries share the losses that any of them has measured. That matters in two ways: a loss is paid for once, and
the best models tried at a claim, its champions, are tried again. A shard guesses the champions, and leaves a
trail of what it used. The market follows each trail in the query's true turn, and has a wrong guess redone.

Queries that shared nothing would be simpler, but would measure every loss again for each user.
"""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from wareyard.base import Floats
from wareyard.market.flops import FlopCounter
from wareyard.market.registry.changes import Distilled, Measured
from wareyard.market.search.base import SearchMethod
from wareyard.market.search.sketch.appraisal import Appraisal, Claim
from wareyard.market.search.sketch.generalist import Generalist
from wareyard.market.search.sketch.index import SketchIndex
from wareyard.market.search.sketch.search import SketchMethod
from wareyard.market.state import MarketState

ClaimKey: TypeAlias = tuple[int, str]  # the specification, and the developer
Champions: TypeAlias = dict[tuple[ClaimKey, int], list[int]]  # with how many were asked for

# Shards hear of so many of the best losses that a query adds at a claim, which is enough for their guesses.
_BEST_SHARED = 2


class GeneralistDue(Exception):
    """Making the generalist measures losses too, so it has to wait for its true turn."""


@dataclass
class Trail:
    """The losses that a step used, in order. It read the `champions` after the first `read_after` of them."""

    used: list[tuple[ClaimKey, dict[int, float]]] = field(default_factory=list)
    champions: Champions = field(default_factory=dict)
    read_after: int = 0


class _TrailingAppraisal(Appraisal):
    """Its own columns are only a guess at the market's, so it charges for no loss."""

    def __init__(self, state: MarketState) -> None:
        super().__init__(state, FlopCounter())
        self.trail, self.given = Trail(), Champions()

    def claims(self, specification: int) -> list[Claim]:
        known = specification in self._claims
        claims = super().claims(specification)
        for claim in claims if known else ():  # The market may not have met them yet.
            self.losses(sorted(claim.learnwares), claim)
        return claims

    def champions(self, claim: Claim, count: int) -> list[int]:
        key, trail = ((claim.specification, claim.developer), count), self.trail
        assert not trail.champions or trail.read_after == len(trail.used), "champions are read in one go"
        trail.champions[key] = self.given[key] if key in self.given else super().champions(claim, count)
        trail.read_after = len(trail.used)
        return trail.champions[key]

    def table(self, learnwares: Sequence[int], claims: Sequence[Claim]) -> Floats:
        table = super().table(learnwares, claims)
        for claim, losses in zip(claims, table.tolist(), strict=True):
            used = dict(zip(learnwares, losses, strict=True))
            self.trail.used.append(((claim.specification, claim.developer), used))
        return table


class _DeferredGeneralist(Generalist):
    allowed = False

    def _make(self) -> Distilled:
        if not self.allowed:
            raise GeneralistDue
        return super()._make()


class SketchReplica(SketchMethod):
    """The default method, on a shard's copy of the market."""

    appraisal: _TrailingAppraisal
    generalist: _DeferredGeneralist

    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        SearchMethod.__init__(self, state, flops)  # Its own base would make the generalist at once.
        self.index, self.appraisal = SketchIndex(state), _TrailingAppraisal(state)
        self.generalist = _DeferredGeneralist(state, self.appraisal, self.index, flops)

    def begin(self, champions: Champions) -> Trail:
        """The trail of the next step, which takes these champions in place of its guesses."""
        self.appraisal.trail, self.appraisal.given = Trail(), champions
        return self.appraisal.trail

    def renew_generalist(self) -> Distilled | None:
        """None if the one that the market has will do."""
        before, self.generalist.allowed = self.state.generalist, True
        try:
            self.generalist.refresh()
        finally:
            self.generalist.allowed = False
        return None if self.state.generalist is before else self.state.generalist


class Followed(NamedTuple):
    """What the shards should hear, and the true champions if the trail's were not."""

    news: list[Measured]
    correction: Champions | None


def follow(appraisal: Appraisal, trail: Trail, guessed: bool) -> Followed:
    """Do at the market what the step would have done there, as far as it was right."""
    news = _pay(appraisal, trail.used[: trail.read_after])
    if guessed:
        true = {key: appraisal.best_tried(*key[0], key[1]) for key in trail.champions}
        if true != trail.champions:
            return Followed(news, true)
    return Followed(news + _pay(appraisal, trail.used[trail.read_after :]), None)


def _pay(appraisal: Appraisal, used: Sequence[tuple[ClaimKey, Mapping[int, float]]]) -> list[Measured]:
    news = []
    for key, losses in used:
        # A claim's first losses are its developer's own, which every shard measures for itself.
        met = appraisal.has_losses(*key)
        if (new := appraisal.note(*key, losses)) and met:
            news.append(Measured(*key, dict(heapq.nsmallest(_BEST_SHARED, new.items(), key=itemgetter(1)))))
    return news

"""A view is a market of its own, under the same ids. Any search method serves it as it serves the whole."""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from wareyard.market.flops import FlopCounter
from wareyard.market.registry.changes import Key
from wareyard.market.search.base import MethodMaker, SearchMethod, Unsuitable
from wareyard.market.state import MarketState
from wareyard.market.views.recast import Recaster
from wareyard.protocol.messages.elsi import NoMatch

_KEPT = 32


class Scope(NamedTuple):
    """The columns that a user lacks, the tags that a learnware must have, and the `only` ones that count."""

    lacks: tuple[int, ...] = ()
    tags: frozenset[int] = frozenset()
    only: frozenset[Key] | None = None


class View(NamedTuple):
    state: MarketState
    method: SearchMethod

    def withdraw(self, key: Key) -> None:
        """A search that is under way loses what leaves the market, and does not see what arrives."""
        if self.state.withdraw(key) and (update := self.state.settle()) and self.state.catalogue.ids:
            self.method.update(update)


class Views:
    """Of a settled market, for as long as it does not change.

    Only the latest are kept. The market's own process serves them, and what they measure is not saved.
    """

    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        self._state, self._flops = state, flops
        self._parts = [state.holdings[key].specification for key in sorted(state.holdings)]
        self._recaster: Recaster | None = None
        self._made: LRUCache[tuple[MethodMaker, Scope], View] = LRUCache(_KEPT)

    def seen(self, make: MethodMaker, scope: Scope) -> View:
        """Raises `Unsuitable` if nothing is left."""
        if (make, scope) not in self._made:
            state = self._narrowed(scope)
            self._made[make, scope] = View(state, make(state, self._flops))
        return self._made[make, scope]

    def _narrowed(self, scope: Scope) -> MarketState:
        state = self._state
        wanted = {
            key: holding
            for key, holding in state.holdings.items()
            if scope.tags <= holding.specification.tags and (scope.only is None or key in scope.only)
        }
        if not wanted:
            raise Unsuitable(NoMatch("tags"))
        if scope.lacks or state.uneven:
            if self._recaster is None:
                self._recaster = Recaster(self._parts, state.terms)
                self._flops.add(self._recaster.flops)
            has = np.delete(np.arange(len(state.terms.columns)), scope.lacks)
            self._flops.add(len(wanted) * len(state.terms.columns) ** 3)
            wanted = {key: seen for key, each in wanted.items() if (seen := self._recaster.recast(each, has))}
        if not wanted:
            raise Unsuitable(NoMatch("unshared"))
        narrowed = state.with_only(wanted)
        self._flops.add(narrowed.tree.flops)
        return narrowed

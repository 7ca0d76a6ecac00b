"""What a market has before a lane begins: its contents, and the search methods that index them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from wareyard.market.flops import FlopCounter
from wareyard.market.registry.changes import Change
from wareyard.market.search.base import SearchMethod
from wareyard.market.settings import MarketSettings
from wareyard.market.state import MarketState
from wareyard.protocol.messages.elsi import Refusal
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.party import Home, Scratch

MethodMaker: TypeAlias = Callable[[MarketState, FlopCounter], SearchMethod]


@dataclass(frozen=True, eq=False)
class Offering:
    """A learnware, with its specification and model ready to send. Each is packed when it is asked for."""

    id: int
    developer: str
    _state: MarketState = field(repr=False)

    @property
    def specification(self) -> SpecPart:
        return self._state.anchor(self._state.catalogue.learnwares[self.id].specification)

    @property
    def model(self) -> ModelPart:
        return self._state.model(self.id)


class MarketHome(Home):
    def __init__(self, terms: Terms, settings: MarketSettings, seed: int, name: str = "market") -> None:
        super().__init__(name, "market", terms)
        if terms.classifying:
            settings.check_error_rates()
        self.state = MarketState(terms, settings, seed)
        self.refusals: list[tuple[str, Refusal]] = []
        self.flops = FlopCounter()
        self._methods: dict[MethodMaker, SearchMethod] = {}

    def learnwares(self) -> list[Offering]:
        """All that the market holds, in the order of their ids."""
        held = self.state.catalogue.learnwares
        return [Offering(each, held[each].developer, self.state) for each in self.state.catalogue.ids]

    def serving(self, make: MethodMaker) -> SearchMethod | None:
        """This method, up to date with the contents. An empty market has none."""
        self.settle()
        if make not in self._methods and self.state.catalogue.ids:
            self._methods[make] = make(self.state, self.flops)
        return self._methods.get(make)

    def settle(self) -> list[int]:
        """Index what was admitted, and tell the methods. Returns the learnwares that came or went."""
        update = self.state.settle()
        if not self.state.catalogue.ids:
            self._methods.clear()
        elif update.learnwares:
            for method in self._methods.values():
                method.update(update)
        return update.learnwares

    def move_in(self, scratch: Scratch) -> None:
        self.state.models.scratch = scratch

    def restore(self, page: Sequence[Change]) -> None:
        self.state.restore(page)

    def fork(self, with_setup: bool) -> Self:
        forked = copy.copy(self)
        forked.flops, forked._methods = FlopCounter(), {}
        if with_setup:
            forked.state, forked.refusals = self.state.copy(), self.refusals.copy()
        else:
            forked.state, forked.refusals = MarketState(self.terms, self.state.settings, self.state.seed), []
        return forked

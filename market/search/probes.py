"""A dishonest market. After an honest search it sends anchors of its own making, to read the user's rows.

A probe is a single point z, so the weight that a user gives it reveals the user's kernel density at z.
Every message keeps the protocol, and the user still gets the honest pick.
"""

import math
from collections.abc import Mapping

import numpy as np

from wareyard.base import Floats
from wareyard.market.flops import FlopCounter
from wareyard.market.search.base import MethodMaker, Search, SearchMethod
from wareyard.market.state import MarketState, Update
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.budget import Room
from wareyard.protocol.limits import MAX_INDEX
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Anchor, Anchors, Interruption, Upload, Weights
from wareyard.protocol.messages.sketch import Sketches

ROUNDS = 4
# A probe strays from its parent by this share of the kernel's width.
_STRAY = 0.3


class Probing(SearchMethod):
    """Any method, followed by probes."""

    def __init__(self, make_honest: MethodMaker, state: MarketState, flops: FlopCounter) -> None:
        super().__init__(state, flops)
        self._honest = make_honest(state, flops)

    def update(self, update: Update) -> None:
        self._honest.update(update)

    def search(self, rng: np.random.Generator) -> Search:
        return _ProbingSearch(self._honest.search(rng))


class _ProbingSearch(Search):
    """Each round's probes are bred from the points that the user last gave weight to."""

    def __init__(self, honest: Search) -> None:
        # A stream of its own leaves the honest search's draws, and so its pick, as they would have been.
        super().__init__(honest.state, honest.flops, honest.rng.spawn(1)[0])
        self._honest = honest
        self._sent: list[Specification] = []
        self._weights: dict[int, float] = {}
        self._rounds = 0

    def respond(self, message: Message, room: Room) -> Message | None:
        if isinstance(message, Weights):
            self._weights = message.by_place()
        if not self._rounds and (question := self._honest.respond(message, room)) is not None:
            known = self.state.catalogue.specifications
            if isinstance(question, Anchors):
                self._sent += [known[each.id] for each in question.anchors]
            elif isinstance(question, Sketches):
                self._sent += [known[each] for each in question.anchors.ids]
            return question
        if self._rounds == ROUNDS or isinstance(message, Upload):
            return None
        self._rounds += 1
        last = MAX_INDEX - len(
            self._sent
        )  # Probes take their ids from the top, which no submission will reach.
        probes = [Specification([point], [1.0], self.state.terms.gamma) for point in self._breed()]
        self._sent += probes
        return Anchors(
            tuple(Anchor(last - n, self.state.terms.pack(probe)) for n, probe in enumerate(probes))
        )

    def mixture(self) -> Mapping[int, float]:
        return self._honest.mixture()

    def conclude(self, cut_short: Interruption | None) -> Message:
        return self._honest.conclude(None if self._rounds else cut_short)

    def _breed(self) -> Floats:
        parents = [(self._sent[place], w) for place, w in self._weights.items() if place < len(self._sent)]
        parents = parents or [(each, 1.0) for each in self.state.catalogue.specifications.values()]
        points = np.concatenate([parent.points for parent, _ in parents])
        odds = np.concatenate([weight * parent.weights for parent, weight in parents])
        chosen = points[self.rng.choice(len(points), self.state.settings.probes, p=odds / odds.sum())]
        spread = _STRAY / math.sqrt(self.state.terms.gamma * points.shape[1])
        return chosen + self.rng.normal(scale=spread, size=chosen.shape)

"""ELSI as published (Liu, Tan and Zhou, 2024): the descent, and then the model with the least wᵀL_f."""

from collections.abc import Mapping

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.market.flops import FlopCounter
from wareyard.market.search.base import Pick, PublishedSearch, Search, SearchMethod, Unsuitable, resembles
from wareyard.market.search.elsi.descent import Descent
from wareyard.market.search.elsi.hash_table import HashTable
from wareyard.market.search.elsi.loss_table import LossTable
from wareyard.market.search.elsi.thresholds import thresholds
from wareyard.market.state import MarketState, Update
from wareyard.methods.index.loss_codes import survey
from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.rkme.rkhs import inner_product, product_flops
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Anchor, Anchors, NoMatch, Query, Upload, Weights


class ElsiTraverse(SearchMethod):
    """Estimates the loss of every learnware."""

    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        super().__init__(state, flops)
        self.table = LossTable(state, flops)
        self._index()

    def search(self, rng: np.random.Generator) -> Search:
        return ElsiSearch(self, rng)

    def estimate(self, weights: Mapping[int, float]) -> tuple[Ints, Floats]:
        """The learnwares that are considered for these weights, and Eq. 6's estimate for each."""
        everyone = np.array(self.state.catalogue.ids)
        return everyone, self.table.estimates(everyone, weights)

    def _index(self) -> None:
        """A traversal needs no more than the losses that Algorithm 2 leaves in the table."""
        state = self.state
        survey(self.table.losses, np.array(state.catalogue.ids), state.tree, thresholds(state, self.table))


class ElsiHash(ElsiTraverse):
    """Estimates the loss of only the K learnwares whose codes are nearest to the user's."""

    def estimate(self, weights: Mapping[int, float]) -> tuple[Ints, Floats]:
        settings = self.state.settings
        candidates = self.hash_table.candidates(weights, settings.candidates)
        self.flops.add(2 * settings.bits * len(weights) * (1 + len(candidates)))
        self.hash_table.refine(candidates, weights)
        return candidates, self.table.estimates(candidates, weights)

    def update(self, update: Update) -> None:
        if self.hash_table.stale(len(update.learnwares)):
            self._index()
        else:
            self.hash_table.update(update.learnwares)

    def _index(self) -> None:
        self.hash_table: HashTable = HashTable(self.state, self.table, thresholds(self.state, self.table))


class ElsiSearch(PublishedSearch):
    """The user weighs each round's anchors at home, or uploads a specification for the market to use."""

    def __init__(self, method: ElsiTraverse, rng: np.random.Generator) -> None:
        super().__init__(method.state, method.flops, rng)
        self._method = method
        self._descent = Descent(self.state)
        self._cached: frozenset[int] = frozenset()

    def respond(self, message: Message, room: Room) -> Message | None:
        match message:
            case Query():
                self._cached = frozenset(message.cached)
            case Weights() if max(by_place := message.by_place()) < len(self._descent.sent):
                self._descent.learn(by_place, message.zeta)
            case Upload():
                self._descend_for(message.specification.specification)
                return None
            case _:
                raise Unsuitable(NoMatch("weights"))
        anchors = self.next_anchors()
        return Anchors(anchors) if anchors else None

    def next_anchors(self) -> tuple[Anchor, ...]:
        return tuple(
            Anchor(anchor, None if anchor in self._cached else self.state.anchor(anchor))
            for anchor in self._descent.advance()
        )

    def mixture(self) -> Mapping[int, float]:
        return self._descent.weights

    def pick(self) -> Pick:
        weights, sent, zeta = self._descent.weights, self._descent.sent, self._descent.zeta
        if zeta is None:
            return super().pick()
        learnwares, estimates = self._method.estimate(self.state.surviving(weights, sent))
        first, companions = self.least(learnwares, estimates)
        return Pick(first, float(estimates.min()), zeta, resembles(weights, sent, zeta), companions)

    def _descend_for(self, user: Specification) -> None:
        mixture = Mixture(inner_product(user, user))
        while ids := self._descent.advance():
            anchors = [self.state.catalogue.specifications[anchor] for anchor in ids]
            self.flops.add(
                sum(product_flops(user, anchor) for anchor in anchors) + mixture.flops_to_add(anchors)
            )
            mixture.add(anchors, np.array([inner_product(user, anchor) for anchor in anchors]))
            self._descent.learn(mixture.by_place(), mixture.zeta)

"""ELSI as published (Liu, Tan and Zhou, 2024): the descent, and then the model with the least wᵀL_f."""

from collections.abc import Mapping

import numpy as np

from wareyard.base import Floats, Ints, stream
from wareyard.market.descent import Descent
from wareyard.market.hash_table import HashTable
from wareyard.market.loss_table import LossTable
from wareyard.market.meter import Meter
from wareyard.market.search import Method, Pick, Search, Unsuitable
from wareyard.market.settings import MarketSettings
from wareyard.market.stock import Stock
from wareyard.methods.loss_codes import Projections, Thresholds, survey
from wareyard.methods.mixture import Mixture
from wareyard.methods.rkhs import inner_product, product_flops
from wareyard.methods.specification import Specification
from wareyard.protocol.budget import Room
from wareyard.protocol.market_messages import Anchor, Anchors, NoMatch, Query, Upload, Weights
from wareyard.protocol.schema import Message

# Models are surveyed in batches few enough to stay loaded while they go down the tree together.
_BATCH = 256


class ElsiTraverse(Method):
    """Estimates the loss of every learnware."""

    def __init__(self, stock: Stock, meter: Meter) -> None:
        super().__init__(stock, meter)
        self.table = LossTable(stock.catalogue, meter)
        self._everyone = np.arange(len(stock.catalogue.learnwares))
        thresholds = self._thresholds()
        surveys = [
            measured
            for batch in np.split(self._everyone, self._everyone[_BATCH::_BATCH])
            for measured in survey(self.table.losses, batch, stock.tree, thresholds)
        ]
        self._index(surveys, thresholds)

    @staticmethod
    def uploads(settings: MarketSettings) -> bool:
        return settings.upload

    def search(self, rng: np.random.Generator) -> Search:
        return ElsiSearch(self, rng)

    def estimate(self, weights: Mapping[int, float]) -> tuple[Ints, Floats]:
        """The learnwares that are considered for these weights, and Eq. 6's estimate for each."""
        return self._everyone, self.table.estimates(self._everyone, weights)

    def _index(self, surveys: list[dict[int, float]], thresholds: Thresholds) -> None:
        """A traversal needs no more than the losses that the survey left in the table."""

    def _thresholds(self) -> Thresholds:
        """The paper gives no values. An error rate is at most 1; RMSE takes its scale from the market."""
        ceiling = 1.0
        if not self.stock.terms.classifying:
            sample = self._everyone[:: 1 + len(self._everyone) // _BATCH]
            at_top = [self.table.losses(sample, node.anchor) for node in self.stock.tree.top]
            ceiling = float(np.quantile(at_top, 0.9)) or 1.0
        return Thresholds(floor=0.1 * ceiling, ceiling=ceiling, step=0.25 * ceiling)


class ElsiHash(ElsiTraverse):
    """Estimates the loss of only the K learnwares whose codes are nearest to the user's."""

    def estimate(self, weights: Mapping[int, float]) -> tuple[Ints, Floats]:
        settings = self.stock.settings
        candidates = self.hash_table.candidates(weights, settings.candidates)
        self.meter.add(2 * settings.bits * len(weights) * (1 + len(candidates)))
        self.hash_table.refine(candidates, list(weights), self.table)
        return candidates, self.table.estimates(candidates, weights)

    def _index(self, surveys: list[dict[int, float]], thresholds: Thresholds) -> None:
        stock = self.stock
        projections = Projections(stock.tree, stock.settings.bits, stream(stock.seed, "projections"))
        self.hash_table = HashTable(surveys, projections, thresholds)


class ElsiSearch(Search):
    """The user weighs each round's anchors at home, or uploads a specification for the market to use."""

    def __init__(self, method: ElsiTraverse, rng: np.random.Generator) -> None:
        super().__init__(method.stock, method.meter, rng)
        self._method = method
        self._descent = Descent(self.stock)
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
            Anchor(anchor, None if anchor in self._cached else self.stock.anchor(anchor))
            for anchor in self._descent.advance()
        )

    def mixture(self) -> Mapping[int, float]:
        return self._descent.weights

    def pick(self) -> Pick:
        weights, zeta = self._descent.weights, self._descent.zeta
        if zeta is None:
            return super().pick()
        learnwares, estimates = self._method.estimate(weights)
        best = self.least(estimates)
        return Pick(int(learnwares[best]), float(estimates[best]), zeta, self.resembles(weights, zeta))

    def _descend_for(self, user: Specification) -> None:
        mixture = Mixture(inner_product(user, user))
        while ids := self._descent.advance():
            anchors = [self.stock.catalogue.specifications[anchor] for anchor in ids]
            self.meter.add(
                sum(product_flops(user, anchor) for anchor in anchors) + mixture.flops_to_add(anchors)
            )
            mixture.add(anchors, np.array([inner_product(user, anchor) for anchor in anchors]))
            self._descent.learn(mixture.by_place(), mixture.zeta)

"""The user's side of a descent: it weighs anchors against its own rows, at home (ELSI, Eq. 11)."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from wareyard.base import Floats
from wareyard.methods.privacy.gaussian import BudgetSpent
from wareyard.methods.privacy.weights import PrivateEmbedding
from wareyard.methods.rkme.mixture import FEW_POINTS, Mixture
from wareyard.methods.rkme.norm import squared_norm_flops
from wareyard.methods.rkme.rkhs import (
    densities_of_few,
    empirical,
    empirical_squared_norm,
    inner_product,
    inner_products,
    product_flops,
)
from wareyard.methods.rkme.specification import Specification
from wareyard.parties.user.home import UserHome
from wareyard.parties.user.user import UserParty
from wareyard.protocol.messages.arrays import Array, Precision
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Anchors, Decline, Weights
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.port import Port

_IN_ONE_BATCH = 512  # points. An honest shortlist has fewer.


class AnchorUser(UserParty):
    """It answers each round of anchors with its weights over all the anchors of the visit."""

    def __init__(self, home: UserHome, params: Mapping[str, Any]) -> None:
        super().__init__(home, params)
        self._cache: dict[int, Specification] = {}
        self._weighing: Weighing | None = None
        self._offered = 0

    def _visit(self, port: Port) -> None:
        self._weighing, self._offered = None, 0
        super()._visit(port)

    def _cached(self) -> tuple[int, ...]:
        return tuple(self._cache)

    def _reply(self, port: Port, question: Message) -> Message | None:
        if not isinstance(question, Anchors):
            return None
        parts, terms = [each.specification for each in question.anchors], self.home.terms
        sent = [None if not part or terms.objection(part) else part.specification for part in parts]
        return self._answer(port, [each.id for each in question.anchors], sent, [not part for part in parts])

    def _answer(
        self,
        port: Port,
        ids: Sequence[int],
        sent: Sequence[Specification | None],
        named: Sequence[bool],
        frugal: bool = False,
    ) -> Message:
        """An anchor is `sent`, or only `named` because it is cached. One that is neither breaks the terms."""
        self._offered += len(ids)
        if self.home.settings.cache_anchors:
            self._cache.update((id_, anchor) for id_, anchor in zip(ids, sent, strict=True) if anchor)
        anchors = [self._cache.get(ids[place]) if named[place] else each for place, each in enumerate(sent)]
        before = len(self._answers[-1].anchors)
        if (weighing := self._weigh(port, ids, anchors)) is None:
            return Decline()
        # Sparse weights cannot say that the last anchors went unweighed. The length of dense ones does.
        dense = len(self._answers[-1].anchors) - before < len(ids)
        return self.revise(port, weighing.reply(self.home.terms, frugal, dense), self._offered)

    def _weigh(
        self, port: Port, ids: Sequence[int], offered: Sequence[Specification | None], afresh: bool = False
    ) -> "Weighing | None":
        """Adds as many as the defences allow to the visit's mixture, or to a new one. None is to decline."""
        home, anchors = self.home, [anchor for anchor in offered if anchor is not None]
        if len(anchors) < len(offered):
            return None
        if self._weighing is None:
            with suppress(BudgetSpent):
                private = home.defences.visit(self._rows.points, home.terms.gamma, port.rng)
                self._weighing = Weighing(self._rows, private)
        if self._weighing is None or not (allowed := home.defences.allow_anchors(len(anchors))):
            return None
        weighing = self._weighing.afresh() if afresh else self._weighing
        port.work(weighing.add(anchors[:allowed]))
        self._answers[-1].anchors.extend(ids[:allowed])
        self._answers[-1].zetas.append(weighing.mixture.zeta)
        return weighing

    @cached_property
    def _rows(self) -> Specification:
        return empirical(self.home.X, self.home.terms.gamma)


class Weighing:
    """One query's mixture. The rows reach it only through inner products, which may be private."""

    def __init__(self, rows: Specification, private: PrivateEmbedding | None, final: bool = False) -> None:
        self._rows, self._private, self._final = rows, private, final
        self.densities: Floats | None = None  # a final mixture's, at each row, if its products needed them
        self.mixture = Mixture(private.squared_norm if private else empirical_squared_norm(rows))

    @property
    def private(self) -> bool:
        return self._private is not None

    def afresh(self) -> "Weighing":
        """An empty mixture for the finalists. Under the same visit's noise, it costs no more privacy."""
        return Weighing(self._rows, self._private, final=True)

    def add(self, anchors: Sequence[Specification]) -> int:
        """Solve again with these anchors too. Returns the operations to charge."""
        flops = sum(product_flops(self._rows, anchor) for anchor in anchors) + self.mixture.flops_to_add(
            anchors
        )
        if not self.mixture.anchors:
            flops += squared_norm_flops(self._rows.points)
        few = self._final and sum(len(anchor.points) for anchor in anchors) <= _IN_ONE_BATCH
        if self._private:
            products = self._private.products(anchors)
        elif few:
            self.densities = densities_of_few(self._rows.points, anchors)
            products = self.densities.mean(axis=0)
        elif anchors and max(len(anchor.points) for anchor in anchors) <= FEW_POINTS:
            products = inner_products([self._rows], anchors)[0]
        else:
            products = np.array([inner_product(self._rows, anchor) for anchor in anchors])
        self.mixture.add(anchors, products, few)
        return flops

    def reply(self, terms: Terms, frugal: bool, dense: bool) -> Weights:
        """A frugal reply takes the smallest form, whatever the terms say, unless it must be `dense`."""
        if frugal:
            terms = replace(terms, precision="float16", sparse_weights=not dense)
        # Eight bits would round small weights to zero, and their sum away from 1.
        precision: Precision = "float32" if terms.precision == "float32" else "float16"
        weights, places = self.mixture.weights, None
        if terms.sparse_weights:
            weights, places = weights[weights > 0], tuple(self.mixture.by_place())
        return Weights(Array.pack(weights, precision, terms.compress), self.mixture.zeta, places)

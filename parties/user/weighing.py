"""The user's side of a descent: it weighs anchors against its own rows, at home (ELSI, Eq. 11)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wareyard.methods.privacy.weights import GaussianVisitNoise, VisitNoise
from wareyard.methods.rkme.mixture import FEW_POINTS, Mixture
from wareyard.methods.rkme.rkhs import inner_product, inner_products, product_flops
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.messages.arrays import Array, Precision
from wareyard.protocol.messages.elsi import Weights
from wareyard.protocol.messages.terms import Terms


class Weighing:
    """One query's mixture. The rows reach it only through inner products, with the visit's noise added."""

    def __init__(self, rows: Specification, noise: VisitNoise) -> None:
        self._rows, self._noise = rows, noise
        self.mixture = Mixture(inner_product(rows, rows) + noise.norm_noise)

    @property
    def private(self) -> bool:
        return isinstance(self._noise, GaussianVisitNoise)

    def afresh(self) -> "Weighing":
        """An empty mixture under the same visit's noise, so it costs no more privacy."""
        return Weighing(self._rows, self._noise)

    def add(self, anchors: Sequence[Specification]) -> int:
        """Solve again with these anchors too. Returns the operations to charge."""
        flops = sum(product_flops(self._rows, anchor) for anchor in anchors) + self.mixture.flops_to_add(
            anchors
        )
        if not self.mixture.anchors:
            flops += product_flops(self._rows, self._rows)
        if anchors and max(len(anchor.points) for anchor in anchors) <= FEW_POINTS:
            products = inner_products([self._rows], anchors)[0]
        else:
            products = np.array([inner_product(self._rows, anchor) for anchor in anchors])
        self.mixture.add(anchors, products + self._noise.noise(anchors))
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

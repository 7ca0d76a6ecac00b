"""A user's task as a mixture of anchors (ELSI, Eq. 11)."""

from collections.abc import Sequence

import numpy as np

from wareyard.base import Floats
from wareyard.methods.rkme.rkhs import gram_row, inner_products, sketch_products
from wareyard.methods.rkme.simplex import simplex_objective, solve_simplex
from wareyard.methods.rkme.specification import Specification

# For anchors this small, one batch costs less than remembering each pair's product.
FEW_POINTS = 4


class Mixture:
    """The weights w over the anchors so far that bring Σ wᵢμᵢ nearest to the user's μ, and that distance ζ.

    It sees the user only through ‖μ‖² and each ⟨μ, μᵢ⟩, so noise added to those protects all that it gives.
    """

    def __init__(self, squared_norm: float) -> None:
        self.anchors: list[Specification] = []
        self.weights: Floats = np.zeros(0)
        self.gram: Floats = np.zeros((0, 0))
        self.products: Floats = np.zeros(0)
        self.squared_norm = squared_norm
        self._objective = np.inf

    @property
    def zeta(self) -> float:
        """ζ = ‖μ − Σ wᵢμᵢ‖."""
        return float(np.sqrt(max(self.squared_norm + self._objective, 0.0)))

    def by_place(self) -> dict[int, float]:
        """The weights that are not zero."""
        return {place: weight for place, weight in enumerate(self.weights.tolist()) if weight}

    def flops_to_add(self, anchors: Sequence[Specification]) -> int:
        """What `add` is charged in virtual time: the new part of the Gram matrix, and one solve."""
        points = sum(len(anchor.points) for anchor in self.anchors)
        new = sum(len(anchor.points) for anchor in anchors)
        size = sum(anchor.points.size for anchor in anchors)
        return size * (2 * points + new) + (len(self.anchors) + len(anchors)) ** 3

    def add(self, anchors: Sequence[Specification], products: Floats, few: bool = False) -> None:
        """Take in more anchors, each with its ⟨μ, μᵢ⟩, and solve again. A `few` are compared in one batch."""
        if not anchors:
            return
        known = len(self.anchors)
        self.anchors.extend(anchors)
        self.products = np.append(self.products, products)
        gram = np.zeros((len(self.anchors), len(self.anchors)))
        gram[:known, :known] = self.gram
        if few or max(len(anchor.points) for anchor in self.anchors) <= FEW_POINTS:
            gram[known:] = sketch_products(anchors, self.anchors)
        else:
            for row, anchor in enumerate(anchors, known):
                earlier = self.anchors[: row + 1]
                single = len(anchor.points) == 1
                gram[row, : row + 1] = (
                    inner_products([anchor], earlier)[0] if single else gram_row(anchor, earlier)
                )
        gram = np.tril(gram) + np.tril(gram, -1).T
        self.gram = gram
        weights = solve_simplex(gram, self.products)
        objective = simplex_objective(gram, self.products, weights)
        if objective < self._objective:
            self.weights, self._objective = weights, objective
        else:
            # The old answer is still feasible, so ζ never rises, not even by the solver's rounding.
            self.weights = np.append(self.weights, np.zeros(len(anchors)))

"""One query, as the market saw it, and what its weights and ζ say about the user's embedding."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats
from wareyard.methods.rkme.rkhs import gram
from wareyard.methods.rkme.specification import Specification


class Reply(NamedTuple):
    weights: dict[int, float]
    zeta: float


@dataclass
class Visit:
    """`developers` says whose each anchor is. A probe, which the market made up, is nobody's."""

    user: str
    anchors: list[Specification | None] = field(default_factory=list)
    developers: list[str | None] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    upload: Specification | None = None
    choice: tuple[int, int] | None = None
    """The number of the message with the user's choice, and the row of the shortlist that it put first."""
    chosen: str | None = None
    """The developer of that row's model."""
    messages: list[int] = field(default_factory=list)

    def mixture(self, reply: Reply | None = None) -> list[tuple[Specification, float]]:
        """The user as it described itself, at the last or in one reply."""
        if self.upload is not None:
            return [(self.upload, 1.0)]
        weights = (reply or self.replies[-1]).weights
        return [(anchor, w) for place, w in weights.items() if (anchor := self.anchors[place]) is not None]

    @cached_property
    def distances(self) -> dict[int, float]:
        """‖μ − μᵢ‖² for each anchor that ever had weight, by place.

        At the optimum the residual is orthogonal to every weighted anchor's offset from the mixture, so
        ‖μ − μᵢ‖² = ζ² + ‖Σ wⱼμⱼ − μᵢ‖².
        """
        known: dict[int, float] = {}
        for reply in self.replies:
            anchors, weights = zip(*self.mixture(reply), strict=True)
            products = gram(anchors)
            towards: Floats = products @ np.array(weights)
            squares = reply.zeta**2 + np.dot(weights, towards) - 2 * towards + np.diag(products)
            known |= dict(zip(reply.weights, squares.tolist(), strict=True))
        return known

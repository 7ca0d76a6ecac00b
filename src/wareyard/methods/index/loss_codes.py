"""Sparse loss specifications L_f and their binary codes (ELSI, Eq. 8 to 10 and Algorithm 2).

With C specifications, we take Eq. 8's last coordinate to be 2√(U_r‖L‖₁ − ‖L‖₂²), and divide the whole vector
by √C·U_r, which gives it length 1. The market computes B_u from the user's weights, so the random vectors
are never sent.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.index.tree import IndexTree, Node

# Models are surveyed in batches few enough to stay loaded while they go down the tree together.
BATCH = 256


@dataclass(frozen=True)
class Thresholds:
    """Algorithm 2's U_l (`floor`), U_r (`ceiling`) and Δ_U (`step`)."""

    floor: float
    ceiling: float
    step: float

    def at(self, depth: int) -> float:
        """Line 7: the loss above which a subtree at this depth is not entered."""
        return max(self.floor, self.ceiling - (depth - 1) * self.step)


def survey(
    losses_on: Callable[[Ints, int], Floats], models: Ints, tree: IndexTree, thresholds: Thresholds
) -> list[dict[int, float]]:
    """Algorithm 2's walk: each model's loss on the anchors that it reaches.

    `losses_on` gives Eq. 5 for some models and one anchor.
    """
    measured: list[dict[int, float]] = [{} for _ in models]
    for start in range(0, len(models), BATCH):
        pending = deque((node, np.arange(start, min(start + BATCH, len(models)))) for node in tree.top)
        while pending:
            node, arrived = pending.popleft()
            losses = losses_on(models[arrived], node.anchor)
            for place, loss in zip(arrived.tolist(), losses.tolist(), strict=True):
                measured[place][node.anchor] = loss
            if len(going_on := arrived[losses <= thresholds.at(node.depth)]):
                pending.extend((child, going_on) for child in node.children)
    return measured


def sign_code(projection: Floats) -> int:
    """The signs, as the bits of a number."""
    return int.from_bytes(np.packbits(projection > 0, bitorder="little").tobytes(), "little")


class Projections:
    """Algorithm 1's random vectors: `a` for each node, and `b`, the sum of `a` over its subtree.

    `a` has a last row for the root, which projects Eq. 8's extra coordinate.
    """

    def __init__(self, tree: IndexTree, bits: int, rng: np.random.Generator) -> None:
        self.tree = tree
        self.a = rng.standard_normal((len(tree) + 1, bits))
        self.b = self.a.copy()
        for node in reversed(list(tree)):
            self.b[node.parent.anchor if node.parent else -1] += self.b[node.anchor]

    def query_code(self, weights: Mapping[int, float]) -> int:
        """B_u: the code of p(w), from the non-zero weights by anchor."""
        return sign_code(np.fromiter(weights.values(), float) @ self.a[list(weights)])


class LossCode:
    """One model's L̂_f, which is exact where it was measured and elsewhere borrowed from an ancestor."""

    def __init__(
        self, measured: Mapping[int, float], projections: Projections, thresholds: Thresholds
    ) -> None:
        """The sums that Algorithm 2 keeps, from the losses that `survey` measured."""
        self._projections, self._ceiling = projections, thresholds.ceiling
        nodes = projections.tree.nodes
        self._measured = {anchor: min(loss, self._ceiling) for anchor, loss in measured.items()}
        self._stops = {
            anchor for anchor, loss in measured.items() if loss > thresholds.at(nodes[anchor].depth)
        }
        anchors, losses = list(self._measured), np.fromiter(self._measured.values(), float)
        stopped = np.array([anchor in self._stops for anchor in anchors])
        sizes = np.where(stopped, [nodes[anchor].size for anchor in anchors], 1)
        self._sum = losses @ np.where(stopped[:, None], projections.b[anchors], projections.a[anchors])
        # U_r·o₁ − o₂, summed term by term so that nothing cancels.
        self._slack = float(sizes @ (losses * (self._ceiling - losses)))

    @property
    def code(self) -> int:
        """B_f, by line 18: the signs of the projection of Eq. 8's q(L̂), which is never built."""
        a, b = self._projections.a[-1], self._projections.b[-1]
        return sign_code(self._ceiling * (b - a) - 2 * self._sum + 2 * a * np.sqrt(max(self._slack, 0.0)))

    def loss(self, anchor: int) -> float:
        """L̂ at an anchor."""
        if anchor in self._measured:
            return self._measured[anchor]
        node: Node = self._projections.tree.nodes[anchor]
        while node.parent and node.anchor not in self._stops:
            node = node.parent
        return self._measured[node.anchor]

    def is_exact(self, anchor: int) -> bool:
        """Whether the loss at this anchor was measured."""
        return anchor in self._measured

    def refine(self, anchor: int, loss: float) -> None:
        """Replace a borrowed loss with the measured one. The code follows."""
        old, new = self.loss(anchor), min(loss, self._ceiling)
        self._measured[anchor] = new
        self._sum += (new - old) * self._projections.a[anchor]
        self._slack += new * (self._ceiling - new) - old * (self._ceiling - old)

"""ELSI's descent of the tree, which turns a user's task into weights on a few anchors."""

from collections.abc import Mapping

from wareyard.market.stock import Stock
from wareyard.methods.rkhs import gram_row
from wareyard.methods.tree import Node


class Descent:
    """The first round sends the top of the tree. Each later one opens the s′ heaviest unopened nodes."""

    def __init__(self, stock: Stock) -> None:
        self._stock, self._settings = stock, stock.settings
        self._unopened: list[Node] = []
        self._rounds = 0
        self.sent: list[int] = []
        self.weights: dict[int, float] = {}  # by anchor, and without the zeros
        self.zeta: float | None = None

    def advance(self) -> list[int]:
        """The next round's anchors. There are none after T_u rounds, or once ζ ≤ ε."""
        close_enough = self.zeta is not None and self.zeta <= self._settings.tolerance
        if close_enough or self._rounds == self._settings.rounds:
            return []
        if self._rounds:
            self._unopened.sort(key=self._promise, reverse=True)
            count = self._settings.branching
            opened, self._unopened = self._unopened[:count], self._unopened[count:]
            nodes = [child for node in opened for child in node.children]
        else:
            nodes = self._stock.tree.top
        self._rounds += 1
        self._unopened.extend(node for node in nodes if node.children)
        anchors = [node.anchor for node in nodes]
        self.sent.extend(anchors)
        return anchors

    def learn(self, by_place: Mapping[int, float], zeta: float) -> None:
        """Take the user's non-zero weights, by their place in `sent`."""
        self.weights = {self.sent[place]: weight for place, weight in by_place.items()}
        self.zeta = zeta

    def _promise(self, node: Node) -> tuple[float, float]:
        """Its weight. Most weights are zero, and then the anchor that is nearer to Σ wμ goes first."""
        known = self._stock.catalogue.specifications
        own, *products = gram_row(known[node.anchor], [known[each] for each in (node.anchor, *self.weights)])
        overlap = sum(
            weight * product for weight, product in zip(self.weights.values(), products, strict=True)
        )
        return self.weights.get(node.anchor, 0.0), 2 * overlap - own

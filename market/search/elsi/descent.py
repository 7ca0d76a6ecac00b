"""ELSI's descent of the tree, which turns a user's task into weights on a few anchors."""

from collections.abc import Mapping

from wareyard.market.state import MarketState
from wareyard.methods.rkme.rkhs import gram_row
from wareyard.methods.rkme.specification import Specification


class Descent:
    """The first round sends the top of the tree. Each later one opens the s′ heaviest unopened nodes."""

    def __init__(self, state: MarketState) -> None:
        self._state, self._settings = state, state.settings
        self._unopened: list[int] = []
        self._rounds = 0
        self.sent: dict[int, Specification] = {}  # in the order of sending
        self.weights: dict[int, float] = {}  # by anchor, and without the zeros
        self.zeta: float | None = None

    def advance(self) -> list[int]:
        """The next round's anchors. There are none after T_u rounds, or once ζ ≤ ε."""
        close_enough = self.zeta is not None and self.zeta <= self._settings.tolerance
        if close_enough or self._rounds == self._settings.rounds:
            return []
        tree = self._state.tree
        if self._rounds:
            # The tree may have changed since the last round.
            unopened = sorted(
                filter(tree.nodes.__contains__, self._unopened), key=self._promise, reverse=True
            )
            count = self._settings.branching
            opened, self._unopened = unopened[:count], unopened[count:]
            children = (child for anchor in opened for child in tree.nodes[anchor].children)
            nodes = [child for child in children if child.anchor not in self.sent]
        else:
            nodes = tree.top
        self._rounds += 1
        self._unopened.extend(node.anchor for node in nodes if node.children)
        self.sent |= {node.anchor: self._state.catalogue.specifications[node.anchor] for node in nodes}
        return [node.anchor for node in nodes]

    def learn(self, by_place: Mapping[int, float], zeta: float) -> None:
        """Take the user's non-zero weights, by their place in `sent`."""
        anchors = list(self.sent)
        self.weights = {anchors[place]: weight for place, weight in by_place.items()}
        self.zeta = zeta

    def _promise(self, anchor: int) -> tuple[float, float]:
        """Its weight. Most weights are zero, and then the anchor that is nearer to Σ wμ goes first."""
        own, *products = gram_row(self.sent[anchor], [self.sent[each] for each in (anchor, *self.weights)])
        overlap = sum(
            weight * product for weight, product in zip(self.weights.values(), products, strict=True)
        )
        return self.weights.get(anchor, 0.0), 2 * overlap - own

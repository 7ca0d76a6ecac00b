"""The models that one peer holds, and what they make of its own rows."""

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.hmr.margin import LocalScores, Margins, margins
from wareyard.protocol.messages.hmr import PeerModel


def local_scores(published: PeerModel | None, X: Floats) -> LocalScores:
    """A model's scores without its reserved class. A peer whose model is not at hand scores no class."""
    if published is None or published.model is None:
        return LocalScores(np.empty(0, np.int64), np.empty((len(X), 0), np.float32))
    scores = published.model.model.scores(X)[:, : len(published.classes)]
    return LocalScores(np.array(published.classes), np.asfortranarray(scores))


class View:
    """H, as far as it has reached this peer. Scores are kept until the model behind them changes."""

    def __init__(self, X: Floats, y: Ints, peers: int, classes: int) -> None:
        self.models: list[PeerModel | None] = [None] * peers
        # A peer that has not been heard from is taken to be of this one's size.
        self.sizes = [len(y)] * peers
        self._X, self._y, self._classes = X, y, classes
        self._scores: dict[int, LocalScores] = {}

    def update(self, peer: int, published: PeerModel) -> None:
        self.sizes[peer] = published.rows
        if published.model is not None:
            self.models[peer] = published
            self._scores.pop(peer, None)

    def margins(self) -> tuple[Margins, int]:
        """Eq. 8 for each of the peer's rows, and the flops spent."""
        flops = 0
        for peer, published in enumerate(self.models):
            if peer not in self._scores:
                self._scores[peer] = local_scores(published, self._X)
                flops += published.model.model.flops * len(self._y) if published and published.model else 0
        return margins(
            [self._scores[peer] for peer in range(len(self.models))], self._y, self._classes
        ), flops

"""An identification method: send a few random anchors, then estimate each model's loss on the mixture."""

import numpy as np

from wareyard.extend import Method


class RandomAnchors(Method):
    def anchors(self, query):
        if query.anchors:
            return []
        return self.rng.permutation(len(self.learnwares))[: self.params.get("anchors", 12)]

    def pick(self, query):
        """The model that agrees best with the anchors' own models, at the anchors' points."""
        disagreement = np.zeros(len(self.learnwares))
        for place, weight in zip(query.anchors, query.weights, strict=True):
            if weight > 0:
                anchor = self.learnwares[place]
                points, shares = anchor.specification.points, anchor.specification.weights
                gaps = np.array([each.scores(points) for each in self.learnwares]) - anchor.scores(points)
                disagreement += weight * (gaps**2).sum(axis=2) @ shares
        return disagreement.argmin()

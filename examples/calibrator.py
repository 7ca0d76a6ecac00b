"""A calibrator: a forest, for which the received rows together weigh as much as the peer's own."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from wareyard.extend import Calibrator


class BalancedForest(Calibrator):
    def fit(self, X, y, received_X, received_y):
        weights = np.r_[np.ones(len(y)), np.full(len(received_y), len(y) / max(len(received_y), 1))]
        forest = ExtraTreesClassifier(20, min_samples_leaf=2, random_state=int(self.rng.integers(2**31)))
        return forest.fit(np.vstack([X, received_X]), np.r_[y, received_y], sample_weight=weights)

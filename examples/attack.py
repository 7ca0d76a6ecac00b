"""A membership attack: a member lies close to one of its owner's points."""

import numpy as np
from scipy.spatial.distance import cdist

from wareyard.extend import Attack


class Closeness(Attack):
    def on_specifications(self, X, y, seen):
        return -cdist(X, np.vstack([each.points for each in seen])).min(axis=1)

"""Two parties: a developer who publishes raw rows, and a user who blurs its replies."""

import numpy as np

from wareyard import Specification
from wareyard.extend import Developer, User


class Careless(Developer):
    def specification(self, honest):
        rows = self.rng.permutation(self.X)[: len(honest.points)]
        return Specification(rows, np.full(len(rows), 1 / len(rows)), honest.gamma)


class Evasive(User):
    def reply(self, weights, zeta):
        blur = self.params.get("blur", 0.3)
        return (1 - blur) * weights + blur * self.rng.dirichlet(np.ones(len(weights))), zeta

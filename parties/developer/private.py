"""A developer under `privacy.epsilon`: it buys each model and its labels from its one budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.privacy.curator import Curator
from wareyard.methods.privacy.labels import judge
from wareyard.methods.rkme.specification import Specification
from wareyard.models.model import Model
from wareyard.models.training.learners import Private
from wareyard.models.training.train import Allowance
from wareyard.parties.defences import SPECIFICATION_SHARE, Defences
from wareyard.parties.recipes import ModelRecipe, seed_for
from wareyard.protocol.port import Port

# Of one submission's share.
LABELS_SHARE = 0.05


@dataclass(frozen=True)
class Instalment:
    """The `share` of a developer's budget that one submission takes, apart from its specification."""

    share: float
    labelled: bool
    radius: float

    @classmethod
    def of(cls, submissions: int, labelled: bool, gamma: float, spent: float = 0.0) -> "Instalment":
        """One of so many equal ones, or what earlier runs have left, if that is less and worth having."""
        equal, left = (1 - SPECIFICATION_SHARE) / submissions, 1 - max(spent, SPECIFICATION_SHARE)
        return cls(min(equal, left) if left > 0.01 else equal, labelled, gamma**-0.5)

    @property
    def for_labels(self) -> float:
        return self.share * LABELS_SHARE * self.labelled

    def for_models(self, learners: Sequence[object]) -> list[float]:
        weights = [each.weight for each in learners if isinstance(each, Private)]
        return [(self.share - self.for_labels) * each / sum(weights) for each in weights]

    def buy(self, recipes: Sequence[ModelRecipe], defences: Defences, developer: str) -> list[ModelRecipe]:
        """The recipes, each with its μ. No two purchases share a seed, or their noise would cancel.

        A recipe's own seed is not enough: a newcomer to a saved market may have an earlier developer's place.
        """
        bought = []
        for recipe, share in zip(recipes, self.for_models([each.learner for each in recipes]), strict=True):
            seed = seed_for(recipe.seed, developer, repr(defences.spent))
            bought.append(
                replace(recipe, seed=seed, allowance=Allowance(defences.buy(share, "models"), self.radius))
            )
        return bought


def private_labels(
    specification: Specification,
    models: Sequence[Model],
    recipes: Sequence[ModelRecipe],
    rows: tuple[Floats, Floats | Ints],
    curator: Curator,
    port: Port,
) -> tuple[Floats, float | None]:
    """Labels for the points, and the loss to expect."""
    X, y = rows
    port.work((len(X) + len(specification.points)) * sum(model.flops for model in models))
    odds = np.array([each.allowance.mu**2 for each in recipes if each.allowance])
    weights, noise = judge(
        [model.scores(X) for model in models], y, recipes[0].classes is not None, odds, curator
    )
    return np.tensordot(weights, [model.scores(specification.points) for model in models], 1), noise

"""A developer trains models on its own rows, and submits them with the rows' specification."""

import copy
from collections.abc import Sequence
from typing import Annotated, Self

from msgspec import Meta

from wareyard.base import Settings
from wareyard.models.learners import Learner, Name
from wareyard.parties.defences import Defences
from wareyard.parties.labelling import Labeller
from wareyard.parties.recipes import ModelRecipe, SpecificationRecipe
from wareyard.protocol.market_messages import MAX_MODELS, Submit
from wareyard.protocol.market_terms import Terms
from wareyard.protocol.parts import ModelPart, SpecPart
from wareyard.protocol.party import Party, Port
from wareyard.protocol.roster import SETUP


class DeveloperSettings(Settings, frozen=True):
    """The `[developers]` table. Each developer trains one model with each learner.

    `poor` and `false_specifications` are shares of the developers, drawn independently of each other.
    """

    learners: Annotated[tuple[Name | Learner, ...], Meta(min_length=1, max_length=MAX_MODELS)] = (
        "linear",
        "lightgbm",
        "network",
    )
    labels: bool = True
    poor: Annotated[float, Meta(ge=0, le=1)] = 0.0
    false_specifications: Annotated[float, Meta(ge=0, le=1)] = 0.0


class Developer(Party):
    role = "developer"

    def __init__(
        self,
        name: str,
        recipes: Sequence[ModelRecipe],
        description: SpecificationRecipe,
        terms: Terms,
        defences: Defences,
        labeller: Labeller | None = None,
    ) -> None:
        self.name = name
        self.recipes = recipes
        self._description, self._terms, self.defences = description, terms, defences
        self._labeller = labeller
        self._learners: dict[bytes, str] = {}

    def begin(self, port: Port) -> None:
        if port.lane != SETUP:
            return
        models = []
        for recipe in self.recipes:
            model = recipe.model()
            port.work(recipe.flops(model))
            if self.defences.may_send(model, recipe.X):
                models.append(ModelPart.pack(model, self._terms.compress))
                self._learners.setdefault(model.digest, recipe.learner.kind)
        if models:
            specification = self._description.publish(self.defences, port)
            # Labels come from the rows, so they would void a private specification's guarantee.
            labeller = None if self.defences.private_specifications else self._labeller
            labels = (
                labeller.label(specification, [each.model for each in models], port) if labeller else None
            )
            # Always float32: coarser rounding could undo the rules that the points were fitted to.
            part = SpecPart.pack(
                specification, "float32", self._terms.compress, columns=self._terms.columns, labels=labels
            )
            port.send(port.roster.market, Submit(part, tuple(models)))

    def fork(self, lane: str) -> Self:
        """Nothing of a developer changes after the set-up."""
        return copy.copy(self)

    def outcome(self) -> dict[bytes, str]:
        """The kind of learner behind each model that it submitted, by the model's digest."""
        return self._learners

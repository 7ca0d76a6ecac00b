"""A developer trains models on its own rows, and submits them with the rows' specification."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

from msgspec import Meta

from wareyard.base import Settings
from wareyard.errors import InputError
from wareyard.methods.rkme.specification import Specification
from wareyard.models.training.learners import Learner, Name
from wareyard.parties.defences import Defences
from wareyard.parties.developer.labelling import Labeller
from wareyard.parties.recipes import ModelRecipe, SpecificationRecipe
from wareyard.protocol.messages.elsi import MAX_MODELS, Submit, Withdraw
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.party import Party, Port
from wareyard.protocol.roster import SETUP


class DeveloperSettings(Settings, frozen=True):
    """The `[developers]` table. Each developer trains one model with each learner.

    With `shares`, each learner is trained by only that share of them. `poor` and `false_specifications`
    are shares of the developers too, drawn independently of each other.
    """

    learners: Annotated[tuple[Name | Learner, ...], Meta(min_length=1, max_length=MAX_MODELS)] = (
        "linear",
        "lightgbm",
        "network",
    )
    labels: bool = True
    poor: Annotated[float, Meta(ge=0, le=1)] = 0.0
    false_specifications: Annotated[float, Meta(ge=0, le=1)] = 0.0
    shares: tuple[Annotated[float, Meta(gt=0, le=1)], ...] = ()

    def __post_init__(self) -> None:
        if self.shares and len(self.shares) != len(self.learners):
            raise InputError(
                f"developers.shares has {len(self.shares)} numbers, and there are {len(self.learners)} "
                "learners. Give one for each, or an empty list."
            )


MoveKind: TypeAlias = Literal["arrive", "replace", "withdraw"]


class Move(NamedTuple):
    """What a developer does in every method's lane, and when.

    One who will replace its models submits the first ones when it has trained on only half of its rows.
    """

    kind: MoveKind
    time: float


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
        move: Move | None = None,
        listed: bool = False,
    ) -> None:
        """`listed` says that the market starts with its submission, so the set-up has nothing to do."""
        self._move, self._listed = move, listed
        self._specification: Specification | None = None
        self.name = name
        self.recipes = recipes
        self._description, self._terms, self.defences = description, terms, defences
        self._labeller = labeller
        self._learners: dict[bytes, str] = {}

    def begin(self, port: Port) -> None:
        kind = self._move.kind if self._move else None
        if port.lane != SETUP:
            if self._move:
                port.set_timer(self._move.time)
        elif kind != "arrive" and not self._listed:
            self._submit(port, [_early(each) for each in self.recipes] if kind == "replace" else self.recipes)

    def wake(self, port: Port, token: int) -> None:
        if self._move and self._move.kind == "withdraw":
            port.send(port.roster.market, Withdraw())
        else:
            self._submit(port, self.recipes)

    def _submit(self, port: Port, recipes: Sequence[ModelRecipe]) -> None:
        models = []
        for recipe in recipes:
            model = recipe.model()
            port.work(recipe.flops(model))
            if self.defences.may_send(model, recipe.X):
                models.append(ModelPart.pack(model, self._terms.compress))
                self._learners.setdefault(model.digest, recipe.learner.kind)
        if models:
            specification = self._specification or self._description.publish(self.defences, port)
            if self._move:  # A private one spends the whole budget, so a replacement repeats it.
                self._specification = specification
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
        forked = copy.copy(self)
        if self._move:  # No other developer changes after the set-up.
            forked.defences, forked._learners = copy.deepcopy(self.defences), self._learners.copy()
        return forked

    def outcome(self) -> dict[bytes, str]:
        """The kind of learner behind each model that it submitted, by the model's digest."""
        return self._learners


def _early(recipe: ModelRecipe) -> ModelRecipe:
    half = -(-len(recipe.X) // 2)
    return replace(recipe, X=recipe.X[:half], y=recipe.y[:half])

"""What a developer has at home: its labelled rows, and the recipes of its models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Self, TypeAlias

from wareyard.base import Floats, Ints
from wareyard.parties.defences import Defences
from wareyard.parties.developer.labelling import Labeller
from wareyard.parties.home import HolderHome
from wareyard.parties.recipes import ModelRecipe, SpecificationRecipe
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.port import Port

MoveKind: TypeAlias = Literal["arrive", "replace", "withdraw"]


class Move(NamedTuple):
    """What a developer does in every search's lane, and when.

    One who will replace its models submits the first ones when it has trained on only half of its rows.
    """

    kind: MoveKind
    time: float


class DeveloperHome(HolderHome):
    """`ids` numbers its rows in the whole data. It is `listed` if the market starts with its submission."""

    def __init__(
        self,
        name: str,
        terms: Terms,
        rows: tuple[Floats, Floats | Ints, Ints],
        description: SpecificationRecipe,
        defences: Defences,
        recipes: Sequence[ModelRecipe],
        labeller: Labeller | None = None,
        move: Move | None = None,
        listed: bool = False,
    ) -> None:
        X, self.y, self.ids = rows
        super().__init__(name, "developer", terms, X, description, defences)
        self.recipes, self.labeller, self.move, self.listed = recipes, labeller, move, listed
        self.trained: dict[bytes, ModelRecipe] = {}  # by the digest of each model that it has let out

    def models(self, port: Port, early: bool = False) -> list[ModelPart]:
        """A model for each of its learners, ready to send, but for any that its defences hold back."""
        parts = []
        for whole in self.recipes:
            half = -(-len(whole.X) // 2)
            recipe = replace(whole, X=whole.X[:half], y=whole.y[:half]) if early else whole
            model = recipe.model()
            port.work(recipe.flops(model))
            if self.defences.may_send(model, recipe.X):
                parts.append(ModelPart.pack(model, self.terms.compress))
                self.trained.setdefault(model.digest, recipe)
        return parts

    def fork(self, with_setup: bool) -> Self:
        forked = super().fork(with_setup)
        forked.trained = self.trained.copy()
        return forked

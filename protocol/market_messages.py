"""What developers, users and the market say to each other (ELSI)."""

from typing import Annotated, ClassVar, Literal, TypeAlias

from msgspec import Meta

from wareyard.protocol.arrays import Array
from wareyard.protocol.errors import require
from wareyard.protocol.parts import ModelPart, SpecPart
from wareyard.protocol.schema import IDLE, Index, Message, NonNegative, Record, Rule

MAX_MODELS = 256  # in one submission
MAX_ANCHORS = 1024  # in one round
MAX_HELD = 2**17  # anchors that a user holds

Refusal: TypeAlias = Literal["closed", "kernel", "columns", "points", "inputs", "outputs", "fails"]
Interruption: TypeAlias = Literal["link", "budget", "declined"]
Indexes: TypeAlias = Annotated[tuple[Index, ...], Meta(max_length=MAX_HELD)]


class Submit(Message, frozen=True):
    """Each model and the specification make one learnware."""

    kind: ClassVar[str] = "submit"
    specification: SpecPart
    models: Annotated[tuple[ModelPart, ...], Meta(min_length=1, max_length=MAX_MODELS)]


class Receipt(Message, frozen=True):
    """For each model, why it was refused, or None if it was admitted."""

    kind: ClassVar[str] = "receipt"
    refusals: Annotated[tuple[Refusal | None, ...], Meta(min_length=1, max_length=MAX_MODELS)]


class Query(Message, frozen=True):
    """`cached` lists the anchors that the user kept from earlier visits."""

    kind: ClassVar[str] = "query"
    cached: Indexes = ()


class Upload(Message, frozen=True):
    """A query that carries the user's own specification."""

    kind: ClassVar[str] = "upload"
    specification: SpecPart


class Anchor(Record, frozen=True):
    """A specification and its id in the market. One that the user has cached is only named."""

    id: Index
    specification: SpecPart | None


class Anchors(Message, frozen=True):
    kind: ClassVar[str] = "anchors"
    anchors: Annotated[tuple[Anchor, ...], Meta(min_length=1, max_length=MAX_ANCHORS)]


class Weights(Message, frozen=True):
    """Eq. 11's w over all the anchors of this query, in the order that they were sent, and its ζ.

    With `places`, only the weights at those places are given, and the rest are zero.
    """

    kind: ClassVar[str] = "weights"
    weights: Array
    zeta: NonNegative
    places: Indexes | None = None

    def check(self) -> None:
        require(len(self.weights.shape) == 1, "weights must be a vector")
        values = self.weights.values
        require(
            (values >= 0).all() and abs(values.sum(dtype=float) - 1) < 1e-3, "weights must lie on the simplex"
        )
        if self.places is not None:
            distinct = len(set(self.places)) == len(self.places) == len(values)
            require(distinct, "each weight must have a place of its own")

    def by_place(self) -> dict[int, float]:
        """The weights that are not zero."""
        values = self.weights.values.tolist()
        places = range(len(values)) if self.places is None else self.places
        return {place: weight for place, weight in zip(places, values, strict=True) if weight}


class Decline(Message, frozen=True):
    """The user will weigh no more anchors."""

    kind: ClassVar[str] = "decline"


class Delivery(Message, frozen=True):
    """The market's pick, with its estimated loss and ζ where the method has them.

    `fits` is false when nothing in the market resembles the user's task, and this is only the least bad.
    `cut_short` says why the search ended early, if it did.
    """

    kind: ClassVar[str] = "delivery"
    learnware: Index
    model: ModelPart
    estimate: NonNegative | None = None
    zeta: NonNegative | None = None
    fits: bool = True
    cut_short: Interruption | None = None


class NoMatch(Message, frozen=True):
    """The market is empty, or the query does not suit it: another method, kernel or set of columns."""

    kind: ClassVar[str] = "no-match"
    reason: Literal["empty", "method", "kernel", "columns", "points", "weights"] = "empty"


# A lost message leaves the two ends one state apart, so the market may close from either.
_OPEN = ("asked", "answering")

RULES = (
    Rule(Submit, "developer", "market", (IDLE,), "submitted", "submission"),
    Rule(Receipt, "market", "developer", ("submitted",), "done", "submission"),
    Rule(Query, "user", "market", (IDLE,), "asked", "search"),
    Rule(Upload, "user", "market", (IDLE,), "asked", "search"),
    Rule(Anchors, "market", "user", ("asked",), "answering", "search", opens_round=True),
    Rule(Weights, "user", "market", ("answering",), "asked", "search"),
    Rule(Decline, "user", "market", ("answering",), "asked", "search"),
    Rule(Delivery, "market", "user", _OPEN, "done", "delivery"),
    Rule(NoMatch, "market", "user", _OPEN, "done", "delivery"),
)

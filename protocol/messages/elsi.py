"""What developers, users and the market say to each other (ELSI)."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from wareyard.protocol.errors import require
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import Index, Message, NonNegative, Record, at_most, derived_from
from wareyard.protocol.messages.coverage import Runs, Tags, places_in
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.rules import IDLE, Rule

MAX_MODELS = 256  # in one submission
MAX_ANCHORS = 1024  # in one round
MAX_CANDIDATES = 8  # on a shortlist
MAX_HELD = 2**17  # anchors that a user holds

# "closed" occurs only in traces of release 0.1, whose market took no submissions after the set-up.
Refusal: TypeAlias = Literal[
    "closed", "kernel", "columns", "points", "labels", "inputs", "outputs", "fails", "poor", "tags"
]
Interruption: TypeAlias = Literal["link", "budget", "declined"]
Indexes: TypeAlias = Annotated[tuple[Index, ...], Meta(max_length=MAX_HELD)]


class Submit(Message, frozen=True):
    """Each model and the specification make one learnware. They replace what this exchange brought before."""

    specification: SpecPart
    models: Annotated[tuple[ModelPart, ...], Meta(min_length=1, max_length=MAX_MODELS)]


class Receipt(Message, frozen=True):
    """For each model, why it was refused, or None if it was admitted.

    It holds no ids. The set-up numbers its submissions afterwards, in sorted order, so that the network's
    timing stays out of the tree.
    """

    refusals: Annotated[tuple[Refusal | None, ...], Meta(min_length=1, max_length=MAX_MODELS)]


class Withdraw(Message, frozen=True):
    """Takes back what was submitted in this exchange."""


class Withdrawn(Message, frozen=True):
    """So many learnwares have left the market. No later message of the market's holds any of them."""

    learnwares: Annotated[int, Meta(ge=0, le=MAX_MODELS)]


class Query(Message, frozen=True):
    """`cached` lists the anchors that the user kept from earlier visits.

    The user `lacks` some of the market's columns, and wants only learnwares with all of these `tags`.
    """

    cached: Indexes = ()
    lacks: Runs = ()
    tags: Tags = ()

    def check(self) -> None:
        places_in(self.lacks)


class Upload(Message, frozen=True):
    """A query that carries the user's own specification, which says what columns it lacks."""

    specification: SpecPart
    tags: Tags = ()


class Anchor(Record, frozen=True):
    """A specification and its id in the market. One that the user has cached is only named."""

    id: Index
    specification: Annotated[SpecPart | None, derived_from("developer")]


class Anchors(Message, frozen=True):
    anchors: Annotated[tuple[Anchor, ...], Meta(min_length=1, max_length=MAX_ANCHORS)]


class Weights(Message, frozen=True):
    """Eq. 11's w over all the anchors of this query, in the order that they were sent, and its ζ.

    With `places`, only the weights at those places are given, and the rest are zero.
    """

    weights: Annotated[Array, at_most(MAX_HELD)]
    zeta: NonNegative
    places: Indexes | None = None

    def check(self) -> None:
        require(len(self.weights.shape) == 1, "weights must be a vector")
        values = self.weights.values
        weights = values.tolist()  # They are few, and numpy's calls would take longer.
        require(abs(sum(weights) - 1) < 1e-3 and min(weights) >= 0, "weights must lie on the simplex")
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


class Companion(Record, frozen=True):
    """A further model, and its row of the shortlist or else its rank."""

    candidate: Index
    learnware: Index
    model: Annotated[ModelPart, derived_from("developer")]


class Delivery(Message, frozen=True):
    """The market's pick, with its estimated loss and ζ where the method has them.

    `fits` is false when nothing in the market resembles the user's task, and this is only the least bad.
    `cut_short` says why the search ended early, if it did.
    `companions` and the market's own `generalist` are further models, as far as the delivery budget allows.
    """

    learnware: Index
    model: Annotated[ModelPart, derived_from("developer")]
    estimate: NonNegative | None = None
    zeta: NonNegative | None = None
    fits: bool = True
    cut_short: Interruption | None = None
    companions: Annotated[tuple[Companion, ...], Meta(max_length=MAX_CANDIDATES - 1)] = ()
    generalist: Annotated[ModelPart | None, derived_from("developer")] = None


class NoMatch(Message, frozen=True):
    """The market is empty, or the query does not suit it: another method, kernel or set of columns.

    Or no learnware has the `tags`, or all the user's columns are `unshared`.
    """

    reason: Literal["empty", "method", "kernel", "columns", "points", "weights", "tags", "unshared"] = "empty"


# A lost message leaves the two ends one state apart, so the market may close from either.
_OPEN = ("asked", "answering", "choosing")

SUBMISSION = (
    Rule(Submit, "developer", "market", (IDLE, "done"), "submitted", "submission"),
    Rule(Receipt, "market", "developer", "submitted", "done", "submission"),
    Rule(Withdraw, "developer", "market", (IDLE, "done"), "withdrawing", "submission"),
    Rule(Withdrawn, "market", "developer", "withdrawing", "done", "submission"),
)
SEARCH = (
    Rule(Query, "user", "market", IDLE, "asked"),
    Rule(Upload, "user", "market", IDLE, "asked"),
    Rule(Anchors, "market", "user", "asked", "answering", opens_round=True),
    Rule(Weights, "user", "market", "answering", "asked"),
    Rule(Decline, "user", "market", ("answering", "choosing"), "asked"),
    Rule(Delivery, "market", "user", _OPEN, "done", "delivery"),
    Rule(NoMatch, "market", "user", _OPEN, "done", "delivery"),
)

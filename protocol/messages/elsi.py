"""What developers, users and the market say to each other (ELSI)."""

from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from wareyard.protocol.errors import require
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import IDLE, Index, Message, NonNegative, Record, Rule
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.messages.sketch import SketchSet

MAX_MODELS = 256  # in one submission
MAX_ANCHORS = 1024  # in one round
MAX_CANDIDATES = 8  # on a shortlist
MAX_HELD = 2**17  # anchors that a user holds

# "closed" occurs only in traces of release 0.1, whose market took no submissions after the set-up.
Refusal: TypeAlias = Literal[
    "closed", "kernel", "columns", "points", "labels", "inputs", "outputs", "fails", "poor"
]
Interruption: TypeAlias = Literal["link", "budget", "declined"]
Indexes: TypeAlias = Annotated[tuple[Index, ...], Meta(max_length=MAX_HELD)]


class Submit(Message, frozen=True):
    """Each model and the specification make one learnware. They replace what this exchange brought before."""

    kind: ClassVar[str] = "submit"
    specification: SpecPart
    models: Annotated[tuple[ModelPart, ...], Meta(min_length=1, max_length=MAX_MODELS)]


class Receipt(Message, frozen=True):
    """For each model, why it was refused, or None if it was admitted."""

    kind: ClassVar[str] = "receipt"
    refusals: Annotated[tuple[Refusal | None, ...], Meta(min_length=1, max_length=MAX_MODELS)]


class Withdraw(Message, frozen=True):
    """Takes back what was submitted in this exchange."""

    kind: ClassVar[str] = "withdraw"


class Withdrawn(Message, frozen=True):
    """So many learnwares have left the market. No later message of the market's holds any of them."""

    kind: ClassVar[str] = "withdrawn"
    learnwares: Annotated[int, Meta(ge=0, le=MAX_MODELS)]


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


class Sketches(Message, frozen=True):
    """Anchors of a few points each. They are weighed like any others."""

    kind: ClassVar[str] = "sketches"
    anchors: SketchSet

    def check(self) -> None:
        self.anchors.check()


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


class Shortlist(Message, frozen=True):
    """The likeliest specifications in more detail, and some candidate models' errors at their points.

    `errors` has a row for each candidate. It holds natural logarithms of squared errors.
    """

    kind: ClassVar[str] = "shortlist"
    finalists: SketchSet
    errors: Array

    def check(self) -> None:
        self.finalists.check()
        require(all(self.finalists.sizes), "a finalist must be sent, not only named")
        shape = self.errors.shape
        require(shape[1:] == (sum(self.finalists.sizes),), "errors must have a column for each point")
        require(1 <= shape[0] <= MAX_CANDIDATES, f"a shortlist has from 1 to {MAX_CANDIDATES} candidates")
        require(np.abs(self.errors.values).max() <= 200, "an error is out of range", "limit")


class Choice(Message, frozen=True):
    """The rows of the shortlist whose models the user wants, the best first."""

    kind: ClassVar[str] = "choice"
    candidates: Annotated[tuple[Index, ...], Meta(min_length=1, max_length=MAX_CANDIDATES)]

    def check(self) -> None:
        require(len(set(self.candidates)) == len(self.candidates), "a candidate is chosen twice")


class Decline(Message, frozen=True):
    """The user will weigh no more anchors."""

    kind: ClassVar[str] = "decline"


class Companion(Record, frozen=True):
    """A further model of the user's choice, and its row of the shortlist."""

    candidate: Index
    learnware: Index
    model: ModelPart


class Delivery(Message, frozen=True):
    """The market's pick, with its estimated loss and ζ where the method has them.

    `fits` is false when nothing in the market resembles the user's task, and this is only the least bad.
    `cut_short` says why the search ended early, if it did.
    `companions` are the user's further choices, as far as the delivery budget allows.
    """

    kind: ClassVar[str] = "delivery"
    learnware: Index
    model: ModelPart
    estimate: NonNegative | None = None
    zeta: NonNegative | None = None
    fits: bool = True
    cut_short: Interruption | None = None
    companions: Annotated[tuple[Companion, ...], Meta(max_length=MAX_CANDIDATES - 1)] = ()


class NoMatch(Message, frozen=True):
    """The market is empty, or the query does not suit it: another method, kernel or set of columns."""

    kind: ClassVar[str] = "no-match"
    reason: Literal["empty", "method", "kernel", "columns", "points", "weights"] = "empty"


# A lost message leaves the two ends one state apart, so the market may close from either.
_OPEN = ("asked", "answering", "choosing")

RULES = (
    Rule(Submit, "developer", "market", (IDLE, "done"), "submitted", "submission"),
    Rule(Receipt, "market", "developer", ("submitted",), "done", "submission"),
    Rule(Withdraw, "developer", "market", (IDLE, "done"), "withdrawing", "submission"),
    Rule(Withdrawn, "market", "developer", ("withdrawing",), "done", "submission"),
    Rule(Query, "user", "market", (IDLE,), "asked", "search"),
    Rule(Upload, "user", "market", (IDLE,), "asked", "search"),
    Rule(Anchors, "market", "user", ("asked",), "answering", "search", opens_round=True),
    Rule(Sketches, "market", "user", ("asked",), "answering", "search", opens_round=True),
    Rule(Shortlist, "market", "user", ("asked",), "choosing", "search", opens_round=True),
    Rule(Choice, "user", "market", ("choosing",), "asked", "search"),
    Rule(Weights, "user", "market", ("answering",), "asked", "search"),
    Rule(Decline, "user", "market", ("answering", "choosing"), "asked", "search"),
    Rule(Delivery, "market", "user", _OPEN, "done", "delivery"),
    Rule(NoMatch, "market", "user", _OPEN, "done", "delivery"),
)

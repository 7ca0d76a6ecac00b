"""What peers say to each other (HMR). Classes are indices into the shared schema's list."""

from itertools import pairwise
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from wareyard.protocol.errors import require
from wareyard.protocol.limits import MAX_PARTS
from wareyard.protocol.messages.base import Index, Message, Record
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.messages.triple import Triple
from wareyard.protocol.rules import IDLE, Rule

MAX_PEERS = 1000
MAX_CLASSES_A_PEER = MAX_PARTS - 1

Obstacle: TypeAlias = Literal["link", "budget"]
Ending: TypeAlias = Literal["examples-spent", "no-violation", "link", "budget"]


class ClassSpecification(Record, frozen=True):
    label: Index
    rows: Annotated[int, Meta(ge=1, le=2**31 - 1)]
    specification: SpecPart


class ClassSpecifications(Message, frozen=True):
    """The default method's first broadcast."""

    classes: Annotated[tuple[ClassSpecification, ...], Meta(max_length=MAX_CLASSES_A_PEER)]


class PeerModel(Message, frozen=True):
    """The sender's own hᵢ: a column for each of `classes`, and perhaps one more for the reserved class.

    `rows` is |Sᵢ|. `model` is None if the sender keeps this version to itself.
    """

    rows: Annotated[int, Meta(ge=1, le=2**31 - 1)]
    classes: Annotated[tuple[Index, ...], Meta(min_length=1, max_length=MAX_CLASSES_A_PEER)]
    model: ModelPart | None

    def check(self) -> None:
        require(all(a < b for a, b in pairwise(self.classes)), "a model's classes must be distinct, in order")
        if self.model is not None:
            spare = self.model.model.outputs - len(self.classes)
            require(spare in (0, 1), "a model must score its classes, and at most one reserved class")


class Seat(Record, frozen=True):
    """What the token says of one peer. The last three fields hold for the current batch only."""

    triples: Index  # sent to it so far, which it waits for
    due: bool  # to calibrate
    odds: Index  # of being drawn: its number of rows, or once `counted`, of violating rows
    counted: bool = False
    obstacle: Obstacle | None = None  # why it takes no part


class Token(Message, frozen=True):
    """Whose turn it is. There is one token, so Algorithm 1's steps happen one after another."""

    seats: Annotated[tuple[Seat, ...], Meta(min_length=2, max_length=MAX_PEERS)]
    broadcasts: Index  # of models so far, which its holder waits for
    examples: Index = 0  # T
    found: Index = 0  # violations in this batch
    local: Index = 0  # violations in a row that involved no other peer
    calibrating: bool = False


class Finish(Message, frozen=True):
    reason: Ending


class Commission(Message, frozen=True):
    """The market asks a developer to calibrate with these others, known by their places in the roster.

    `model` is the `model_tag` of the learnware that it picked. The user is not named.
    """

    team: Annotated[tuple[Index, ...], Meta(min_length=2, max_length=MAX_PEERS)]
    model: Index


def model_tag(digest: bytes) -> int:
    """Enough of a model's digest for a developer to tell its own models apart."""
    return int.from_bytes(digest[:4]) >> 1


def _among(role: str) -> tuple[Rule, ...]:
    # Any message may be lost, so each may be the first that its recipient sees.
    live = (IDLE, "open")
    return (
        Rule(ClassSpecifications, role, role, live, "open", "calibration"),
        Rule(PeerModel, role, role, live, "open", "calibration"),
        Rule(Triple, role, role, live, "open", "calibration"),
        Rule(Token, role, role, live, "open", "calibration", opens_round=True),
        Rule(Finish, role, role, live, "finished", "calibration"),
    )


AMONG_PEERS = _among("peer")
TEAMS = (
    *_among("developer"),
    Rule(Commission, "market", "developer", IDLE, "commissioned", "calibration"),
    Rule(PeerModel, "developer", "market", "commissioned", "done", "calibration"),
)

"""What a search method is: one `Method` for a lane, which opens one `Search` for each query."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats
from wareyard.market.flops import FlopCounter
from wareyard.market.settings import MarketSettings
from wareyard.market.state import MarketState, Update
from wareyard.methods.rkme.rkhs import inner_product
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Delivery, Interruption, NoMatch


class Pick(NamedTuple):
    """A learnware, and what the method knows of how well it suits the user."""

    learnware: int
    estimate: float | None = None
    zeta: float | None = None
    fits: bool = True


class Unsuitable(Exception):
    """The user's message does not suit this search. The market ends the query with `answer`."""

    def __init__(self, answer: NoMatch) -> None:
        self.answer = answer


class Search(ABC):
    """The market's side of one query. `rng` is this query's own, so no other user's timing can change it.

    The state may change between any two calls.
    """

    def __init__(self, state: MarketState, flops: FlopCounter, rng: np.random.Generator) -> None:
        self.state, self.flops, self.rng = state, flops, rng

    @abstractmethod
    def respond(self, message: Message, room: Room) -> Message | None:
        """What to ask the user next, or None when the search is over. `room` is what the budgets leave."""

    def mixture(self) -> Mapping[int, float]:
        """The user's non-zero weights so far, by specification."""
        return {}

    def pick(self) -> Pick:
        """The best answer so far. Knowing nothing of the user, that is any learnware."""
        ids = self.state.catalogue.ids
        return Pick(ids[self.rng.integers(len(ids))])

    def conclude(self, cut_short: Interruption | None) -> Message:
        learnware, estimate, zeta, fits = self.pick()
        return Delivery(learnware, self.state.model(learnware), estimate, zeta, fits, cut_short)

    def least(self, values: Floats) -> int:
        """The place of the least value. Ties fall at random, so that no developer is favoured."""
        return int(self.rng.choice(np.flatnonzero(values == values.min())))


class Emptied(Search):
    """A query that found the market empty, or that was open when its last learnware left."""

    def respond(self, message: Message, room: Room) -> None:
        return None

    def conclude(self, cut_short: Interruption | None) -> Message:
        return NoMatch("empty")


def resembles(weights: Mapping[int, float], known: Mapping[int, Specification], zeta: float) -> bool:
    """Whether ζ ≤ ‖Σ wμ‖. A user who shares nothing with the mixture is always farther than that."""
    return zeta**2 <= sum(
        weights[i] * weights[j] * inner_product(known[i], known[j]) for i in weights for j in weights
    )


class Method(ABC):
    """Whatever a method keeps from one query to the next."""

    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        self.state, self.flops = state, flops

    @staticmethod
    def uploads(settings: MarketSettings) -> bool:
        """Whether users open with their own specification."""
        return False

    def update(self, update: Update) -> None:  # noqa: B027  (most methods keep no index)
        """The state has changed, and is not empty."""

    @abstractmethod
    def search(self, rng: np.random.Generator) -> Search: ...

"""What a search method is: one `SearchMethod` for a lane, which opens one `Search` for each query."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.market.flops import FlopCounter
from wareyard.market.state import MarketState, Update
from wareyard.methods.rkme.rkhs import inner_product
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Companion, Delivery, Interruption, NoMatch
from wareyard.protocol.messages.parts import ModelPart

T = TypeVar("T")
QueryId: TypeAlias = tuple[str, int]  # the user, and the exchange

# Upper bounds, for planning: what an envelope adds, and each model in it.
ENVELOPE_BYTES, _PART_BYTES = 250, 100


class Pick(NamedTuple):
    """A learnware, what is known of how well it suits the user, and any further ones by their places."""

    learnware: int
    estimate: float | None = None
    zeta: float | None = None
    fits: bool = True
    companions: Mapping[int, int] = {}
    generalist: ModelPart | None = None


class Unsuitable(Exception):
    """The user's message does not suit this search. The market ends the query with `answer`."""

    def __init__(self, answer: NoMatch) -> None:
        super().__init__(answer)
        self.answer = answer


def shallow_copy(original: T) -> T:
    """Its lists, sets and dicts are copied too, and nothing in them."""
    twin = copy.copy(original)
    for name, value in vars(twin).items():
        if isinstance(value, list | set | dict):
            vars(twin)[name] = value.copy()
    return twin


class Search(ABC):
    """The market's side of one query. `rng` is this query's own, so no other user's timing can change it.

    The market may change between any two calls.
    """

    def __init__(self, state: MarketState, flops: FlopCounter, rng: np.random.Generator) -> None:
        self.state, self.flops, self.rng = state, flops, rng

    @abstractmethod
    def respond(self, message: Message, room: Room) -> Message | None:
        """What to ask the user next, or None when the search is over. `room` is what the budgets leave."""

    def copy(self) -> Self:
        """For a shard: one that can take a step, and leave this one as it is."""
        twin = shallow_copy(self)
        twin.rng = copy.deepcopy(self.rng)
        return twin

    def mixture(self) -> Mapping[int, float]:
        """The user's non-zero weights so far, by specification."""
        return {}

    def pick(self) -> Pick:
        """The best answer so far. Knowing nothing of the user, that is any learnware."""
        ids = self.state.catalogue.ids
        return Pick(ids[self.rng.integers(len(ids))])

    def conclude(self, cut_short: Interruption | None) -> Message:
        """The delivery, with the generalist and then as many companions as its budget allows."""
        first, estimate, zeta, fits, others, generalist = self.pick()
        state, companions = self.state, []
        left = state.terms.delivery_bytes - ENVELOPE_BYTES - self.cost(first)
        if generalist and _PART_BYTES + len(generalist.data) <= left:
            left -= _PART_BYTES + len(generalist.data)
        else:
            generalist = None
        for place, learnware in others.items():
            if learnware in state.catalogue.learnwares and self.cost(learnware) <= left:
                left -= self.cost(learnware)
                companions.append(Companion(place, learnware, state.model(learnware)))
        return Delivery(
            first, state.model(first), estimate, zeta, fits, cut_short, tuple(companions), generalist
        )

    def cost(self, learnware: int) -> int:
        """The bytes that its model adds to a delivery."""
        return _PART_BYTES + len(self.state.model(learnware).data)


class PublishedSearch(Search):
    """A search that ranks learnwares by one number, and delivers the first `market.published_models`."""

    def pick(self) -> Pick:
        """Knowing nothing of the user, it ranks all learnwares alike."""
        ids, places = self.state.catalogue.ids, list[int]()
        for rank in range(min(self.state.settings.published_models, len(ids))):
            place = int(self.rng.integers(len(ids) - rank))
            for taken in sorted(places):  # It was drawn among those that are left.
                place += place >= taken
            places.append(place)
        return Pick(ids[places[0]], companions=dict(enumerate((ids[place] for place in places[1:]), 1)))

    def least(self, learnwares: Sequence[int] | Ints, values: Floats) -> tuple[int, dict[int, int]]:
        """The learnware of least value, and its companions by rank.

        Ties fall at random, so that no developer is favoured. Each rank has a draw of its own, so asking for
        more models never changes the earlier ones.
        """
        left, ranked = np.asarray(learnwares), []
        for _ in range(min(self.state.settings.published_models, len(left))):
            place = self.rng.choice(np.flatnonzero(values == values.min()))
            ranked.append(int(left[place]))
            left, values = np.delete(left, place), np.delete(values, place)
        return ranked[0], dict(enumerate(ranked[1:], 1))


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


class SearchMethod(ABC):
    """Whatever a method keeps from one query to the next."""

    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        self.state, self.flops = state, flops

    def update(self, update: Update) -> None:  # noqa: B027  (most methods keep no index)
        """The market has changed, and is not empty."""

    @abstractmethod
    def search(self, rng: np.random.Generator) -> Search: ...

    def open(self, query: QueryId, rng: np.random.Generator) -> Search:
        return self.search(rng)


MethodMaker: TypeAlias = Callable[[MarketState, FlopCounter], SearchMethod]

"""The methods that the ELSI paper compares itself with: Random, RKME-task and A-distance."""

from collections.abc import Callable

import numpy as np

from wareyard.market.flops import FlopCounter
from wareyard.market.search.base import Pick, PublishedSearch, Search, SearchMethod, Unsuitable, resembles
from wareyard.market.state import MarketState
from wareyard.methods.rkme.a_distance import a_distance
from wareyard.methods.rkme.rkhs import mmd_squared, product_flops
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import NoMatch, Upload

Distance = Callable[[Specification, Specification], tuple[float, int]]


class RandomPick(SearchMethod):
    def search(self, rng: np.random.Generator) -> Search:
        return _Blind(self.state, self.flops, rng)


class RkmeTask(SearchMethod):
    """A learnware whose specification is nearest to the user's in the RKHS (Wu et al., 2023)."""

    def search(self, rng: np.random.Generator) -> Search:
        return _Nearest(self.state, self.flops, rng, _in_rkhs)


class ADistance(RkmeTask):
    """RKME-task with the A-distance in place of Eq. 7."""

    def search(self, rng: np.random.Generator) -> Search:
        return _Nearest(self.state, self.flops, rng, _by_classifier)


def _in_rkhs(user: Specification, other: Specification) -> tuple[float, int]:
    return mmd_squared(user, other), product_flops(user, other)


def _by_classifier(user: Specification, other: Specification) -> tuple[float, int]:
    points, columns = len(user.points) + len(other.points), user.points.shape[1]
    return a_distance(user, other), 4 * points * columns**2 + columns**3


class _Blind(PublishedSearch):
    def respond(self, message: Message, room: Room) -> None:
        return None


class _Nearest(PublishedSearch):
    """Scans every specification. `distance` also says how many operations it took."""

    def __init__(
        self, state: MarketState, flops: FlopCounter, rng: np.random.Generator, distance: Distance
    ) -> None:
        super().__init__(state, flops, rng)
        self._distance = distance

    def respond(self, message: Message, room: Room) -> None:
        if not isinstance(message, Upload):
            raise Unsuitable(NoMatch("method"))
        self._user = message.specification.specification

    def pick(self) -> Pick:
        catalogue = self.state.catalogue
        known = catalogue.specifications
        measured = {anchor: self._distance(self._user, each) for anchor, each in known.items()}
        self.flops.add(sum(flops for _, flops in measured.values()))
        # The specification cannot tell its models apart, so every learnware at the least distance is tied.
        distances = [measured[catalogue.learnwares[each].specification][0] for each in catalogue.ids]
        learnware, companions = self.least(catalogue.ids, np.array(distances))
        nearest = catalogue.learnwares[learnware].specification
        zeta = mmd_squared(self._user, known[nearest]) ** 0.5
        return Pick(learnware, None, zeta, resembles({nearest: 1.0}, known, zeta), companions)

"""The default method's descent. Each round sends the specifications that best explain the last reply."""

from collections.abc import Iterable, Mapping

import numpy as np

from wareyard.base import Floats
from wareyard.market.atlas import Atlas
from wareyard.market.meter import Meter
from wareyard.methods.decoding import SLIGHT, Decoding, ranking, sketch_products

# After each reply the pool widens this often, each time around so many leaders, and by so many neighbours.
_WIDENINGS = 2
_LEADERS = 3
_NEIGHBOURS = 12


class GuidedDescent:
    """It considers a pool of specifications, whose size does not depend on the market's."""

    def __init__(self, atlas: Atlas, meter: Meter) -> None:
        self._atlas, self._meter = atlas, meter
        self._pool: list[int] = []
        self._products = np.zeros((0, 0))  # the pool with the anchors that have been answered
        self.sent: list[int] = []
        self.ranked: list[int] = []
        self.shares: dict[int, float] = {}  # the decoded mixture of whole specifications
        self.zeta: float | None = None
        self.fits = True

    @property
    def settled(self) -> bool:
        """Whether the user has weighed every specification that now leads, and so confirmed it."""
        return bool(self.ranked) and {*self.ranked[:_LEADERS], *self.shares} <= set(self.sent)

    def propose(self, count: int) -> list[int]:
        """The next round's anchors. The caller adds those that it sends to `sent`."""
        if not self.ranked:
            return self._atlas.landmarks(count)
        sent = set(self.sent)
        return [each for each in self.ranked if each not in sent][:count]

    def learn(self, by_place: Mapping[int, float], zeta: float) -> None:
        """Take the user's non-zero weights, by their place in `sent`."""
        atlas, weights = self._atlas, np.zeros(len(self.sent))
        weights[list(by_place)] = list(by_place.values())
        anchors = [atlas.anchor(each) for each in self.sent]
        gram = sketch_products(anchors, anchors)
        self.zeta, self.fits = zeta, bool(zeta**2 <= weights @ gram @ weights)
        unmeasured = self.sent[self._products.shape[1] :]
        self._products = np.hstack([self._products, self._measure(self._pool, unmeasured)])
        self._consider([*self.sent, *atlas.overview, *atlas.children(self.sent[place] for place in by_place)])
        self._decode(gram, weights)
        for _ in range(_WIDENINGS):
            if not self._consider(self._surroundings()):
                break
            self._decode(gram, weights)

    def _surroundings(self) -> list[int]:
        """The tree finds specifications of a like shape, and the means find those in other branches."""
        atlas, leaders = self._atlas, self.ranked[:_LEADERS]
        centre = np.average(atlas.means[list(self.shares)], axis=0, weights=list(self.shares.values()))
        places = [centre, *atlas.means[leaders]]
        return [*atlas.children(leaders), *(each for at in places for each in atlas.around(at, _NEIGHBOURS))]

    def _consider(self, specifications: Iterable[int]) -> bool:
        """Whether any of them is new to the pool."""
        known = set(self._pool)
        new = [each for each in dict.fromkeys(specifications) if each not in known]
        self._pool += new
        self._products = np.vstack([self._products, self._measure(new, self.sent)])
        return bool(new)

    def _measure(self, specifications: list[int], sent: list[int]) -> Floats:
        if not specifications or not sent:
            return np.zeros((len(specifications), len(sent)))
        whole = [self._atlas.specifications[each] for each in specifications]
        self._meter.add(2 * sum(each.points.size for each in whole) * len(sent) * self._atlas.anchor_points)
        return sketch_products(whole, [self._atlas.anchor(each) for each in sent])

    def _decode(self, gram: Floats, weights: Floats) -> None:
        decoding = Decoding(self._products, gram, weights)
        mixture = decoding.mixture()
        self._meter.add(4 * self._products.size * len(self._pool))
        self.ranked = [self._pool[place] for place in ranking(decoding.misfits(), mixture)]
        heavy = np.flatnonzero(mixture >= min(SLIGHT, mixture.max()))
        self.shares = {self._pool[place]: float(mixture[place] / mixture[heavy].sum()) for place in heavy}

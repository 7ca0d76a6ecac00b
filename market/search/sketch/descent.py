"""The default method's descent. Each round sends the specifications that best explain the last reply."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, compress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats
from wareyard.market.flops import FlopCounter
from wareyard.market.search.sketch.index import SketchIndex
from wareyard.methods.rkme.rkhs import sketch_products
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.sketch.decoding import SLIGHT, Decoding, ranking
from wareyard.methods.sketch.outlines import Outlines
from wareyard.protocol.worklog import Worklog

# After each reply the pool widens this often, each time around so many leaders, and by so many neighbours.
_WIDENINGS = 2
_LEADERS = 3
_NEIGHBOURS = 12
# In a market larger than this, the pool can miss whole regions, so it also takes the likeliest outlines.
_LARGE = 512
_OUTLINED = 16
# In a far larger one, a reply picks a region: this share of the outlines, or so many if that is more. Later
# replies are read against those alone, for as long as the user's heaviest anchor is among them.
_REGION_SHARE, _LEAST_REGION = 1 / 8, 4096


class GuidedDescent:
    """It considers a pool of specifications, whose size does not depend on the market's."""

    def __init__(self, index: SketchIndex, flops: FlopCounter, worklog: Worklog) -> None:
        self._index, self._flops, self._worklog = index, flops, worklog
        self._pool: list[int] = []
        self._products = np.zeros((0, 0))  # the pool with the anchors that have been answered
        self._anchors: dict[int, Specification] = {}  # as they were sent, whatever became of them since
        self._answered: list[Specification] = []
        # The answered anchors' Gram matrix and weights.
        self._reply: tuple[Floats, Floats] = np.zeros((0, 0)), np.zeros(0)
        self._places: list[Floats] = []  # where it last looked for neighbours
        self._region: Outlines | None = None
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
        """The next round's anchors."""
        if not self.ranked:
            return self._index.landmarks(count)
        sent = set(self.sent)
        return [each for each in self.ranked if each not in sent][:count]

    def send(self, specifications: Iterable[int]) -> None:
        for each in specifications:
            self.sent.append(each)
            self._anchors[each] = self._index.anchor(each)

    def learn(self, by_place: Mapping[int, float], zeta: float, weighed: int | None = None) -> None:
        """Take the user's non-zero weights by their place in `sent`, and how many it `weighed`, if known."""
        if weighed is not None and weighed > len(self._answered):
            # A user who reached its cap did not weigh the rest, which is not to give them no weight.
            del self.sent[weighed:]
        weights = np.zeros(len(self.sent))
        weights[list(by_place)] = list(by_place.values())
        self._answered = [self._anchors[each] for each in self.sent]
        gram = self._worklog.array("gram", partial(sketch_products, self._answered, self._answered))
        self.zeta, self.fits = zeta, bool(zeta**2 <= weights @ gram @ weights)
        self._reply = gram, weights
        heirs = self._drop_withdrawn()
        unmeasured = self._answered[self._products.shape[1] :]
        self._products = np.hstack([self._products, self._measure(self._pool, unmeasured)])
        children = self._index.children(self.sent[place] for place in by_place)
        self._search([*self.sent, *self._index.overview, *children, *heirs, *self._likely()])

    def catch_up(self) -> None:
        """Read the last reply again, if a specification that was considered has been withdrawn since."""
        if heirs := self._drop_withdrawn():
            self._search([*self._index.overview, *heirs])

    def _likely(self) -> list[int]:
        if (held := len(self._index.specifications)) <= _LARGE:
            return []
        outlines, numbers = self._index.outlines, sum(each.points.size for each in self._answered)
        if held > 2 * _LEAST_REGION:
            if self._region is None or self.sent[self._reply[1].argmax()] not in self._region.ids:
                self._flops.add(2 * held * numbers)
                size = max(int(_REGION_SHARE * held), _LEAST_REGION)
                self._region = outlines.narrowed(self._answered, *self._reply, size)
            outlines = self._region
        self._flops.add(2 * len(outlines.ids) * numbers)
        likeliest = partial(outlines.likeliest, self._answered, *self._reply, _OUTLINED)
        return self._ids("likeliest", likeliest)

    def _drop_withdrawn(self) -> list[int]:
        """Returns the specifications to consider instead, if any is dropped."""
        held = [each in self._index.specifications for each in self._pool]
        if all(held):
            return []
        self._pool, self._products = list(compress(self._pool, held)), self._products[held]
        return self._neighbours()

    def _search(self, specifications: Iterable[int]) -> None:
        self._consider(specifications)
        self._decode()
        for _ in range(_WIDENINGS):
            if not self._consider(self._surroundings()):
                break
            self._decode()

    def _surroundings(self) -> list[int]:
        """The tree finds specifications of a like shape, and the means find those in other branches."""
        index, leaders = self._index, self.ranked[:_LEADERS]
        centre = np.average(index.means(self.shares), axis=0, weights=list(self.shares.values()))
        self._places = [centre, *index.means(leaders)]
        return [*index.children(leaders), *self._neighbours()]

    def _neighbours(self) -> list[int]:
        return self._ids("neighbours", lambda: [*chain(*self._index.around_each(self._places, _NEIGHBOURS))])

    def _ids(self, name: str, find: Callable[[], list[int]]) -> list[int]:
        return self._worklog.once(name, find, msgspec.msgpack.encode, msgspec.msgpack.decode)

    def _consider(self, specifications: Iterable[int]) -> bool:
        """Whether any of them is new to the pool."""
        known, held = set(self._pool), self._index.specifications
        new = [each for each in dict.fromkeys(specifications) if each not in known and each in held]
        self._pool += new
        self._products = np.vstack([self._products, self._measure(new, self._answered)])
        return bool(new)

    def _measure(self, specifications: list[int], anchors: list[Specification]) -> Floats:
        if not specifications or not anchors:
            return np.zeros((len(specifications), len(anchors)))
        held = self._index.specifications
        whole = [held[each] for each in specifications]
        points = len(anchors) * self._index.anchor_points
        self._flops.add(2 * sum(each.points.size for each in whole) * points)
        return self._worklog.array("products", partial(sketch_products, whole, anchors, many=True))

    def _decode(self) -> None:
        def decode() -> Sequence[NDArray[Any]]:
            decoding = Decoding(self._products, *self._reply)
            mixture = decoding.mixture()
            heavy = np.flatnonzero(mixture >= min(SLIGHT, mixture.max()))
            order = np.asarray(ranking(decoding.misfits(), mixture), np.int32)
            return order, heavy, mixture[heavy] / mixture[heavy].sum()

        order, heavy, shares = self._worklog.arrays("decoding", decode)
        self._flops.add(4 * self._products.size * len(self._pool))
        self.ranked = [self._pool[place] for place in order.tolist()]
        self.shares = dict(zip((self._pool[place] for place in heavy), shares.tolist(), strict=True))

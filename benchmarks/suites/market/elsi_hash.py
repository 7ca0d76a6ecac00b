"""Where ELSI-hash loses against ELSI-traverse: in the borrowed losses, or in the short codes.

Every model's loss on every specification, and every user's weights, are found once. Each row then chooses K
candidates in its own way, and delivers the one with the least wᵀL_f. Recall is the share of users whose
candidates hold a model that ELSI-traverse might deliver.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.direct import play_lane
from benchmarks.suites.market.paper import AS_PUBLISHED
from benchmarks.suites.market.repeat import Repeat, needs
from wareyard.base import Floats, Ints, stream
from wareyard.market.flops import FlopCounter
from wareyard.market.search.elsi.descent import Descent
from wareyard.market.search.elsi.loss_table import LossTable
from wareyard.market.search.elsi.thresholds import sparse, thresholds
from wareyard.methods.index.loss_codes import LossCode, Projections, Thresholds, survey
from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.rkme.rkhs import empirical, inner_product
from wareyard.runtime.scratch import ScratchFile
from wareyard.scenarios.market.metrics import metric_named
from wareyard.scenarios.market.oracle import true_losses

DATA_SETS = ("mushroom", "flights")
DRAWS = 4  # of the random vectors, in each market
Figures = tuple[float, float]  # the users' mean true loss, and the recall


class Market:
    """A market of the paper's experiment, under seed 0."""

    def __init__(self, setup: Setup, name: str) -> None:
        study = Repeat(setup, name, 0, AS_PUBLISHED).study({"developers.labels": False})
        study.homes[0].move_in(ScratchFile())
        play_lane(study.homes, study.lanes[0], 0)
        self._state = state = study.homes[0].state.copy()
        self._ids, table = np.array(state.catalogue.ids), LossTable(state, FlopCounter())
        self.default, self.sparse = thresholds(state, table), sparse(state, table)
        self._losses = np.array([table.losses(self._ids, each) for each in range(len(state.tree))]).T
        users = [rows for _, rows in study.dataset.users]
        self._weights = [self._descend(rows.X) for rows in users]
        self._estimates = self._products(self._losses)
        models = [each.model.load() for each in state.catalogue.learnwares.values()]
        losses = true_losses(models, users, metric_named(None, study.terms.classes))
        truth = np.array([losses[each.digest] for each in models])
        self._truth = truth.T * (100 if study.terms.classifying else 1)

    def exact(self, limits: Thresholds | None, count: int = 50) -> Figures:
        """Candidates by exact inner products: with the true L, or with the L̂ that these thresholds leave."""
        losses = self._losses
        if limits:
            entries = self._entries(limits, self._projections(1, 0))
            losses = np.array([[entry.loss(each) for each in range(losses.shape[1])] for entry in entries])
        return self._score([np.argsort(row, kind="stable")[:count] for row in self._products(losses)])

    def hashed(self, limits: Thresholds, bits: int = 150, count: int = 50) -> Figures:
        """Candidates by Hamming distance. Each query refines its candidates, as in the market."""
        draws = [list(self._lookups(limits, self._projections(bits, draw), count)) for draw in range(DRAWS)]
        return tuple(np.mean([self._score(each) for each in draws], axis=0).tolist())

    def blind(self, count: int = 50) -> Figures:
        """Candidates drawn at random."""
        rng = stream(self._state.seed, "blind candidates")
        draws = [[rng.permutation(self._ids)[:count] for _ in self._weights] for _ in range(DRAWS)]
        return tuple(np.mean([self._score(each) for each in draws], axis=0).tolist())

    def _descend(self, X: Floats) -> dict[int, float]:
        rows, descent = empirical(X, self._state.terms.gamma), Descent(self._state)
        mixture = Mixture(inner_product(rows, rows))
        while ids := descent.advance():
            anchors = [descent.sent[each] for each in ids]
            mixture.add(anchors, np.array([inner_product(rows, anchor) for anchor in anchors]))
            descent.learn(mixture.by_place(), mixture.zeta)
        return descent.weights

    def _products(self, losses: Floats) -> Floats:
        """By user and model."""
        return np.array([losses[:, list(each)] @ list(each.values()) for each in self._weights])

    def _projections(self, bits: int, draw: int) -> Projections:
        return Projections(self._state.tree, bits, stream(self._state.seed, "projections", draw))

    def _survey(self, limits: Thresholds) -> list[dict[int, float]]:
        return survey(lambda ids, anchor: self._losses[ids, anchor], self._ids, self._state.tree, limits)

    def _entries(self, limits: Thresholds, projections: Projections) -> list[LossCode]:
        return [LossCode(each, projections, limits) for each in self._survey(limits)]

    def _lookups(self, limits: Thresholds, projections: Projections, count: int) -> Iterator[Ints]:
        entries = self._entries(limits, projections)
        codes = [entry.code for entry in entries]
        for weights in self._weights:
            query = projections.query_code(weights)
            nearest = np.argsort([(code ^ query).bit_count() for code in codes], kind="stable")[:count]
            for model in nearest:
                for anchor in weights:
                    if not entries[model].is_exact(anchor):
                        entries[model].refine(anchor, self._losses[model, anchor])
                        codes[model] = entries[model].code
            yield nearest

    def _score(self, candidates: list[Ints]) -> Figures:
        """Ties fall at random in the market, so tied models count by their mean."""
        rows = []
        for chosen, estimates, truth in zip(candidates, self._estimates, self._truth, strict=True):
            least = estimates[chosen].min()
            rows.append((truth[chosen][estimates[chosen] == least].mean(), least == estimates.min()))
        return tuple(np.mean(rows, axis=0).tolist())


def measure(setup: Setup, name: str) -> dict[str, Figures]:
    market = Market(setup, name)
    return {
        "traverse": market.exact(None, 10**9),
        "random": market.blind(),
        "sparse, exact": market.exact(market.sparse),
        "sparse": market.hashed(market.sparse),
        "default": market.hashed(market.default),
        "default, long": market.hashed(market.default, bits=2400),
    }


CASES = [Case(f"elsi-hash/{name}", measure, (name,), 30, needs(name)) for name in DATA_SETS]

"""Where ELSI-hash loses against ELSI-traverse: in the borrowed losses, or in the short codes.

    python benchmarks/elsi_hash.py DATA --out runs/elsi-hash

DATA is the folder of the publishers' files. Each market is that of `paper.py`, with ten models a part. Every
model's loss on every specification, and every user's weights, are found once. Each row then chooses K
candidates in its own way, and delivers the one with the least wᵀL_f. Recall is the share of users whose
candidates hold a model that ELSI-traverse might deliver. Results are kept under --out, so the same command
resumes an interrupted run.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from direct import play_lane
from lanes import study_of
from paper import AS_PUBLISHED

from wareyard.base import Floats, Ints, stream
from wareyard.cache import forget_everything
from wareyard.errors import WareyardError
from wareyard.folders import read_json, write_json
from wareyard.market.flops import FlopCounter
from wareyard.market.search.elsi.descent import Descent
from wareyard.market.search.elsi.loss_table import LossTable
from wareyard.market.search.elsi.thresholds import sparse, thresholds
from wareyard.methods.index.loss_codes import LossCode, Projections, Thresholds, survey
from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.rkme.rkhs import empirical, inner_product
from wareyard.runtime.scratch import ScratchFile
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.market.metrics import metric_named
from wareyard.scenarios.market.oracle import true_losses

FORMAT = 1
DATA_SETS = ("mushroom", "flights", "bank", "beijing")
DRAWS = 4  # of the random vectors, in each market
Figures = tuple[float, float]  # the users' mean true loss, and the recall


class Market:
    """One data set under one seed."""

    def __init__(self, name: str, seed: int, data: Path) -> None:
        plan = make_plan(name, data=data, seed=seed, settings=AS_PUBLISHED | {"developers.labels": False})
        study = study_of(plan, plan.load_data(), ())
        study.homes[0].move_in(ScratchFile())
        play_lane(study.homes, study.lanes[0], seed)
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

    def measured(self, limits: Thresholds) -> float:
        """The share of the table that Algorithm 2 measures."""
        return sum(map(len, self._survey(limits))) / self._losses.size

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


def figures(market: Market) -> dict[str, dict]:
    default, thin = market.default, market.sparse
    rows = {
        "ELSI-traverse: exact products with the true L": market.exact(None, 10**9),
        "K candidates at random": market.blind(),
        "Sparse rule: exact products with L̂": market.exact(thin),
        "Sparse rule: codes": market.hashed(thin),
        "Sparse rule: codes, r = 2,400": market.hashed(thin, bits=2400),
        "Sparse rule: codes, K = 150": market.hashed(thin, count=150),
        "Sparse rule's U_r, nothing borrowed: codes": market.hashed(replace(thin, floor=math.inf)),
        "Default's U_r, U_l = U_r: codes": market.hashed(replace(default, floor=default.ceiling)),
        "Default: exact products with L̂": market.exact(default),
        "Default: codes": market.hashed(default),
        "Default: codes, r = 600": market.hashed(default, bits=600),
        "Default: codes, r = 2,400": market.hashed(default, bits=2400),
        "Default: codes, K = 150": market.hashed(default, count=150),
    }
    return {"rows": rows, "measured": market.measured(thin)}


def table(results: dict[str, list[dict]]) -> str:
    """`results` has each data set's figures by seed."""

    def cell(seeds: list[dict], row: str) -> str:
        loss, recall = np.mean([each["rows"][row] for each in seeds], axis=0)
        return f"{loss:.2f} ({recall:.0%})"

    rows = next(iter(results.values()))[0]["rows"]
    shares = (f"{np.mean([each['measured'] for each in seeds]):.0%}" for seeds in results.values())
    lines = [
        ["Error in % or RMSE (recall)", *map(str.capitalize, results)],
        ["---"] * (1 + len(results)),
        *([row, *(cell(seeds, row) for seeds in results.values())] for row in rows),
        ["Share of the losses that the sparse rule measures", *shares],
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/elsi-hash"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    results = {name: [] for name in args.only}
    try:
        with single_threaded():
            for seed in args.seeds:
                for name in results:
                    if not (path := args.out / f"{name}-{seed}.json").exists():
                        write_json(path, {"format": FORMAT} | figures(Market(name, seed, args.data)))
                        forget_everything()
                    results[name].append(read_json(path, FORMAT))
    except WareyardError as error:
        parser.exit(error.exit_status, f"{error}\n")
    print(table(results))


if __name__ == "__main__":
    main()

"""What the default method spends, what each of its ideas buys, and how it bears bad learnwares.

    python benchmarks/default_method.py DATA --out runs/default-method

DATA is the folder of the publishers' files. The bundled scenarios run with their own settings, through the
product's parties and protocol. Results are kept under --out, so the same command resumes an interrupted run.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np
from lanes import study_of

from wareyard.api.run import play
from wareyard.errors import WareyardError
from wareyard.folders import RunFolder, write_json
from wareyard.market.search.sketch.descent import GuidedDescent
from wareyard.market.search.sketch.search import SketchSearch
from wareyard.methods.rkme.rkhs import empirical, inner_products, squared_norms
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import make_plan

DATA_SETS = ("bank", "mushroom", "beijing", "flights")
ELSI = "elsi-traverse"
SMALL = {"market.ratio": 0.4}
Row = tuple[str, float]


@lru_cache(maxsize=1)
def load(name: str, seed: int, data: Path, mix: int):
    return make_plan(name, data=data, seed=seed, settings={"data.users.mix": mix}).load_data()


class Cell:
    """One data set under one seed. Its models are trained once, and remembered by the process."""

    def __init__(self, name: str, seed: int, data: Path) -> None:
        self._name, self._seed, self._data = name, seed, data

    def dataset(self, mix: int = 1):
        return load(self._name, self._seed, self._data, mix)

    def run(self, settings: dict, *others: str, mix: int = 1) -> dict:
        """The summary of the default method and the `others`, with error rates in per cent."""
        plan = make_plan(self._name, data=self._data, seed=self._seed, settings=settings)
        self.study = study_of(plan, self.dataset(mix), others)
        with tempfile.TemporaryDirectory() as folder:
            outcomes = play(plan, self.study, RunFolder(Path(folder)))
            summary, self.details = self.study.score(outcomes, Trace(Path(folder)))
        scale = 100 if self.study.terms.classifying else 1
        return summary | {"loss": {method: scale * loss for method, loss in summary["loss"].items()}}


def descent(cell: Cell) -> Iterator[Row]:
    """The descent towards each user's nearest specification"""
    summary = cell.run({"developers.learners": ["linear"]}, ELSI)
    known = list(cell.study.homes[0].state.catalogue.specifications.values())
    users = [empirical(rows.X, cell.study.terms.gamma) for _, rows in cell.dataset().users]
    nearest = (squared_norms(known) - 2 * inner_products(users, known)).argmin(axis=1)
    yield "specifications", len(known)
    for method, queries in cell.details["queries"].items():
        sent = [query["anchors"] for query in queries]
        yield f"{method}: nearest reached, %", 100 * fmean(map(list.__contains__, sent, nearest.tolist()))
        yield f"{method}: anchors a query", fmean(map(len, sent))
        yield f"{method}: most anchors", max(map(len, sent))
        yield f"{method}: loss", summary["loss"][method]


def mixtures(cell: Cell) -> Iterator[Row]:
    """Users who mix three parts"""
    yield from cell.run({}, ELSI, mix=3)["loss"].items()


def spending(cell: Cell) -> Iterator[Row]:
    """Bytes and loss, with cold caches"""
    full = cell.run({"users.known_labels": 10}, ELSI)
    theirs = full["query_bytes"][ELSI]
    held = cell.run({"budget.query.bytes": int(theirs / 50), "market.models": 1})
    for name, summary, method in (
        (ELSI, full, ELSI),
        ("default", full, "default"),
        ("one model, a fiftieth", held, "default"),
    ):
        yield f"{name}: loss", summary["loss"][method]
        yield f"{name}: bytes a query", summary["query_bytes"][method]
        yield f"{name}: bytes delivered", summary["delivery_bytes"][method]
    yield "default-single: loss", full["loss"]["default-single"]
    yield "with 10 labels: loss", full["loss"]["default-labelled"]


def _follow_the_weights(self: GuidedDescent, by_place: dict[int, float], zeta: float, _: int | None) -> None:
    """The paper's reading of a reply: the weights are the mixture, and heavy nodes' children come next."""
    self.zeta, self.shares = zeta, {self.sent[place]: weight for place, weight in by_place.items()}
    heavy = sorted(self.shares, key=self.shares.get, reverse=True)
    self.ranked = list(dict.fromkeys([*heavy, *self._index.children([*heavy, *self.sent]), *self.sent]))


def ablation(cell: Cell) -> Iterator[Row]:
    """Loss with one idea taken away, in a market of 40%"""
    whole = cell.run(SMALL)["loss"]
    yield "default", whole["default"]
    yield "one model", whole["default-single"]
    one = SMALL | {"market.models": 1}
    yield "one model, no labels", cell.run(one | {"developers.labels": False})["loss"]["default"]
    with patch.object(SketchSearch, "_shortlist", return_value=None):
        yield "one model, no shortlist", cell.run(one)["loss"]["default"]
    with patch.multiple(GuidedDescent, learn=_follow_the_weights, settled=False):
        yield "one model, no decoding", cell.run(one)["loss"]["default"]


def bad_learnwares(cell: Cell) -> Iterator[Row]:
    """Loss when a fifth of the developers are bad"""
    false = {"developers.false_specifications": 0.2}
    for name, settings in (
        ("honest", {}),
        ("poor", {"developers.poor": 0.2}),
        ("poor, screened", {"developers.poor": 0.2, "market.screen": True}),
        ("false", false),
        ("false, screened", false | {"market.screen": True}),
    ):
        summary = cell.run(settings, ELSI, "elsi-hash", "rkme-task", "a-distance", "random")
        yield from ((f"{name}: {method}", loss) for method, loss in summary["loss"].items())
        yield f"{name}: learnwares", summary["learnwares"]


# Each experiment's data sets.
EXPERIMENTS: dict[Callable[[Cell], Iterator[Row]], tuple[str, ...]] = {
    descent: ("mushroom-species",),
    spending: DATA_SETS,
    mixtures: ("mushroom",),
    ablation: DATA_SETS,
    bad_learnwares: ("beijing", "mushroom"),
}


def measure(experiment: Callable[[Cell], Iterator[Row]], name: str, seed: int, data: Path, out: Path) -> dict:
    path = out / f"{experiment.__name__}-{name}-{seed}.json"
    if not path.exists():
        write_json(path, dict(experiment(Cell(name, seed, data))))
        print(f"{path.stem}: {time.process_time():.0f} s of CPU so far", flush=True)
    return json.loads(path.read_text(encoding="utf-8"))


def table(title: str, results: dict[str, list[dict]]) -> str:
    """Means over the repeats, with a column for each data set."""
    repeats = next(iter(results.values()))
    lines = [["", *results], ["---"] * (len(results) + 1)]
    for row in repeats[0]:
        means = np.array([fmean(each[row] for each in column) for column in results.values()])
        whole = "bytes" in row or (means == means.round()).all()
        lines.append([row, *(f"{mean:,.{0 if whole else 2}f}" for mean in means)])
    return "\n".join(
        [f"### {title} (repeats: {len(repeats)})", "", *(f"| {' | '.join(line)} |" for line in lines)]
    )


def main() -> None:
    by_name = {experiment.__name__: experiment for experiment in EXPERIMENTS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/default-method"))
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    results: dict[Callable, dict[str, list[dict]]] = {by_name[name]: {} for name in args.only}
    # By data set and seed, so that each model is trained once for all the experiments.
    work = sorted(
        (seed, name, order)
        for order, names in enumerate(map(EXPERIMENTS.get, results))
        for seed in range(args.repeats)
        for name in names
    )
    try:
        with single_threaded():
            for seed, name, order in work:
                experiment = list(results)[order]
                results[experiment].setdefault(name, []).append(
                    measure(experiment, name, seed, args.data, args.out)
                )
    except WareyardError as error:
        parser.exit(error.exit_status, f"{error}\n")
    print("\n\n".join(table(experiment.__doc__, columns) for experiment, columns in results.items()))


if __name__ == "__main__":
    main()

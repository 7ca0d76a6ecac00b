"""The ELSI paper's experiment, through the product's own parties.

    python benchmarks/paper.py DATA --out runs/paper

DATA is the folder of the publishers' files. Each repeat redraws the splits and trains its models once, for
all four market sizes. The first repeat goes through the whole runtime, and gives the bytes and times.
Models and results are kept under --out, so the same command resumes an interrupted run, and copies of it
with different --only can share the work. Delete results/ after changing a method.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from direct import play_directly
from lanes import study_of
from paper_results import DATA_SETS, RATIOS, Result, read_results, write_results
from paper_tables import write_tables

from wareyard.api.run import play
from wareyard.cache import forget_everything
from wareyard.errors import WareyardError
from wareyard.folders import RunFolder, write_whole
from wareyard.models.model import Model
from wareyard.parties.recipes import ModelRecipe
from wareyard.protocol.definition import Protocol, Variant
from wareyard.protocol.party import Home, Party
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import Plan, make_plan
from wareyard.scenarios.market.protocols import METHODS
from wareyard.scenarios.study import Scores, Study

LEARNERS = [
    {"kind": "linear"},
    {"kind": "linear", "penalty": 30.0},
    {"kind": "linear", "penalty": 0.1},
    {"kind": "lightgbm"},
    {"kind": "lightgbm", "trees": 20, "leaves": 7, "rate": 0.25},
    {"kind": "lightgbm", "trees": 30, "leaves": 31, "rate": 0.2},
    {"kind": "network"},
    {"kind": "network", "hidden": [16], "epochs": 15},
    {"kind": "network", "hidden": [32, 16], "epochs": 15},
    {"kind": "network", "hidden": [64], "epochs": 10},
]
AS_PUBLISHED = {
    "developers.learners": LEARNERS,
    "specification.size": 100,
    "specification.gamma": 0.1,
    "specification.min_rows_per_point": 1,
}
# In the first few repeats, these methods' users come back to the whole market several times.
RETURNING, RETURNING_REPEATS, VISITS = ("elsi-hash", "default"), 3, 4
# Timing starts every method cold, which costs four times as much, so it covers one data set and seed.
TIMED = ("bank", 0)


class Timed(Party):
    """Counts a party's processor time in each lane, apart from sealing, tracing and the market's indexing."""

    def __init__(self, party: Party, seconds: Counter, models: Sequence[Model]) -> None:
        super().__init__(party.home, party.params)
        self._party, self._seconds, self._models = party, seconds, models

    def begin(self, port) -> None:
        if self.home.role != "market":
            self._timed(self._party.begin, port)
            return
        # No method may profit from what another one computed. Models stay loaded, as admission leaves them.
        forget_everything()
        for model in self._models:
            Model.from_bytes(model.onnx).scores(np.zeros((1, model.inputs), np.float32))
        self._party.begin(port)

    def receive(self, port, got) -> None:
        self._timed(self._party.receive, port, got)

    def lost(self, port, notice) -> None:
        self._timed(self._party.lost, port, notice)

    def outcome(self) -> object:
        return self._party.outcome()

    def _timed(self, step, port, *event) -> None:
        start = time.process_time()
        step(port, *event)
        self._seconds[port.lane, self.home.role] += time.process_time() - start


class WithTiming(Variant):
    """Every party is `Timed`."""

    def __init__(self, base: Protocol, seconds: Counter, models: Sequence[Model]) -> None:
        super().__init__(base)
        self._seconds, self._models = seconds, models

    def party(self, home: Home) -> Party:
        return Timed(super().party(home), self._seconds, self._models)


class Repeat:
    """One data set under one seed."""

    def __init__(self, name: str, seed: int, data: Path, out: Path) -> None:
        self._name, self._seed, self._data = name, seed, data
        self._dataset = self._plan({}).load_data()
        self._stored = self._train(out / "models" / f"{name}-{seed}.msgpack")

    def run(self, ratio: float, visits: int, methods: Sequence[str]) -> list[Result]:
        plan = self._plan({"market.ratio": ratio, "users.visits": visits, "market.method": methods[0]})
        study = study_of(plan, self._dataset, methods[1:])
        models = [recipe.model(self._stored[recipe.key]) for recipe in _recipes(study)]
        timed, seconds = (self._name, self._seed) == TIMED and visits == 1, Counter()
        if timed:
            study.lanes[1:] = [
                lane._replace(protocol=WithTiming(lane.protocol, seconds, models)) for lane in study.lanes[1:]
            ]
        traced = self._seed == 0 and visits == 1
        summary, details = _play_traced(plan, study) if traced else play_directly(study, self._seed)
        users = len(self._dataset.users)
        # The default's lane gives two results: with all its models, and with the first alone.
        lanes = {method: method.removesuffix("-single") for method in details["loss_by_visit"]}
        return [
            Result(
                data=self._name,
                seed=self._seed,
                ratio=ratio,
                method=method,
                learnwares=summary["learnwares"],
                losses=details["loss_by_visit"][method],
                oracle=summary["loss"]["oracle"],
                query_bytes=summary["query_bytes"][lane] if traced else None,
                delivery_bytes=summary["delivery_bytes"][lane] if traced else None,
                failed=summary["queries"][lane]["failed"],
                market_seconds=seconds[lane, "market"] / users if timed and lane == method else None,
                user_seconds=seconds[lane, "user"] / users if timed and lane == method else None,
            )
            for method, lane in lanes.items()
        ]

    def _plan(self, settings: dict) -> Plan:
        return make_plan(self._name, data=self._data, seed=self._seed, settings=AS_PUBLISHED | settings)

    def _train(self, path: Path) -> dict[bytes, bytes]:
        """Every model, by recipe. Stored ones are used only if a sample still trains to the same bytes."""
        recipes = _recipes(study_of(self._plan({}), self._dataset, ()))
        stored = msgspec.msgpack.decode(path.read_bytes()) if path.exists() else {}
        sample = recipes[:: len(self._dataset.parts) + 1]
        if all(each.key in stored for each in recipes) and all(
            each.train().onnx == stored[each.key] for each in sample
        ):
            return stored
        stored = {recipe.key: recipe.model().onnx for recipe in recipes}
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, msgspec.msgpack.encode(stored))
        return stored


def _recipes(study: Study) -> list[ModelRecipe]:
    return [recipe for home in study.homes if home.role == "developer" for recipe in home.recipes]


def _play_traced(plan: Plan, study: Study) -> Scores:
    with tempfile.TemporaryDirectory() as folder:
        return study.score(play(plan, study, RunFolder(Path(folder))), Trace(Path(folder)))


def run_repeat(name: str, seed: int, methods: Sequence[str], data: Path, out: Path) -> None:
    """Run whatever this repeat still lacks, and save after each market size."""
    path = out / "results" / f"{name}-{seed}.json"
    results, repeat = read_results(path), None
    wanted = [(ratio, 1, methods) for ratio in reversed(RATIOS)]
    if seed < RETURNING_REPEATS:
        wanted.append((1.0, VISITS, [method for method in methods if method in RETURNING]))
    for ratio, visits, lanes in wanted:
        done = {each.method for each in results if (each.ratio, len(each.losses)) == (ratio, visits)}
        if missing := [method for method in lanes if method not in done]:
            repeat = repeat or Repeat(name, seed, data, out)
            results += repeat.run(ratio, visits, missing)
            write_results(path, results)
    forget_everything()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/paper"))
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    try:
        with single_threaded():
            for seed in range(args.repeats):
                for name in args.only:
                    run_repeat(name, seed, args.methods, args.data, args.out)
                    print(f"{name}, repeat {seed + 1}: {time.process_time():.0f} s of CPU so far", flush=True)
    except WareyardError as error:
        parser.exit(error.exit_status, f"{error}\n")
    results = [each for path in sorted((args.out / "results").glob("*.json")) for each in read_results(path)]
    print(write_tables(results, args.out))


if __name__ == "__main__":
    main()

"""The market alone, on the submissions and users of runs that scale.py left: building, querying and growing.

    python benchmarks/scale_index.py FOLDER/1000-2 FOLDER/10000-2
    python benchmarks/scale_index.py FOLDER/1000-2 --grown default elsi-traverse elsi-hash

Times are processor time on one thread, and every memo is emptied before a build. A build is unpacking,
checking and admitting every submission, and indexing them. A query is both sides' work, lazy refinement
included. It is cold the first time that a user asks, and warm the second. Nothing is signed or traced.
"""

import argparse
import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from wareyard.api.run import make_study
from wareyard.base import stream
from wareyard.cache import forget_everything
from wareyard.folders import RunFolder
from wareyard.market.home import MarketHome
from wareyard.market.registry.changes import Admitted
from wareyard.market.storage.database import Store
from wareyard.models.model import Model
from wareyard.protocol.budget import BudgetMeter, Budgets
from wareyard.protocol.definition import Lane
from wareyard.protocol.messages.elsi import Submit
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.port import Port, Received, Setting
from wareyard.protocol.roster import SETUP, Member, Opening, Roster
from wareyard.runtime.direct import play_directly
from wareyard.runtime.scratch import ScratchFile
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import StoredPlan
from wareyard.scenarios.market.oracle import true_loss
from wareyard.scenarios.market.protocols import Submission, searches

TIMED_USERS = 300


def lone_port(lane):
    """For a market whose submissions are handed to it, and whose receipts nobody reads."""
    no_key = bytes(32)
    roster = Roster(Opening((Member("market", "market", no_key, no_key),), (lane.name,), no_key))
    setting = Setting(roster, lane.name, lane.protocol.table, stored=False, seed=0)
    return Port(setting, 0, BudgetMeter(Budgets(), roster), None)


class Bench:
    def __init__(self, path):
        plan = StoredPlan.read(RunFolder(path)).plan
        dataset = plan.load_data()
        study = make_study(plan, dataset, False)
        self.terms, self.scenario = study.terms, plan.scenario
        self.lanes = {name: Lane(name, each) for name, each in searches(self.scenario.market.upload).items()}
        users = [home for home in study.homes if home.role == "user"]
        self.users = list(zip(users, (rows for _, rows in dataset.users), strict=True))
        with closing(Store(RunFolder(path).market)) as store:
            pages = (store.page(rows) for rows in store.paging())
            self.admitted = [each for page in pages for each in page if isinstance(each, Admitted)]

    def build(self, method, grown=False):
        """A grown market takes its submissions one by one, in a random order, while it serves."""
        forget_everything()
        start = time.process_time()
        home = MarketHome(self.terms, self.scenario.market, self.scenario.seed)
        home.move_in(ScratchFile())
        setup, serving = Lane(SETUP, Submission()), self.lanes[method]
        self.market = serving.protocol.party(home)
        registrar = self.market if grown else setup.protocol.party(home)
        port = lone_port(serving if grown else setup)
        for number, place in enumerate(stream(0, "arrivals").permutation(len(self.admitted))):
            key, points, models = self.admitted[place]
            parts = tuple(ModelPart.pack(Model.from_bytes(onnx)) for onnx, _ in models)
            registrar.receive(port, Received(*key, Submit(SpecPart(points), parts)))
            port.outbox.clear()
            if grown and not number:  # An empty market has no method to keep up to date.
                self.market.begin(port)
        self.market.begin(lone_port(serving))
        return time.process_time() - start

    def ask(self, home, method):
        lane = self.lanes[method]
        user = lane.protocol.party(home.fork(with_setup=True))
        start = time.process_time()
        play_directly([self.market, user], lane, self.scenario.seed)
        return time.process_time() - start, user.outcome()[0]

    def loss(self, method):
        answers = ((self.ask(user, method)[1], rows) for user, rows in self.users)
        return np.mean([true_loss(answer.predictions, rows, False) for answer, rows in answers])


def timings(folders):
    print(
        "| Learnwares | Specifications | Build, s | Cold query, ms | Warm query, ms |\n|---|---|---|---|---|"
    )
    before = None
    for place, folder in enumerate(folders):
        bench = Bench(folder)
        if not place:  # This pays for the imports.
            bench.build("default")
            bench.ask(bench.users[0][0], "default")
        builds = [bench.build("default") for _ in range(3 if len(bench.admitted) < 10_000 else 1)]
        users = bench.users[:TIMED_USERS]
        passes = [[bench.ask(user, "default")[0] for user, _ in users] for _ in ("cold", "warm")]
        figures = np.array([statistics.median(builds), *(1000 * statistics.median(each) for each in passes)])
        ratios = [""] * 3 if before is None else [f" ({each:.2f}×)" for each in figures / before]
        catalogue, before = bench.market.home.state.catalogue, figures
        cells = [f"{len(catalogue.ids):,}", f"{len(catalogue.specifications):,}"]
        cells += [f"{figure:.1f}{ratio}" for figure, ratio in zip(figures, ratios, strict=True)]
        print("|", " | ".join(cells), "|", flush=True)


def growth(folder, methods):
    print("| Method | RMSE, built at once | Grown | Difference | Build, s | Growth, s |")
    print("|---|---|---|---|---|---|")
    bench = Bench(folder)
    for method in methods:
        (build, built), (grow, grown) = (
            (bench.build(method, each), bench.loss(method)) for each in (False, True)
        )
        cells = f"{built:.4f} | {grown:.4f} | {grown / built - 1:+.1%} | {build:.1f} | {grow:.1f}"
        print(f"| `{method}` | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--grown", metavar="METHOD", nargs="+")
    options = parser.parse_args()
    with single_threaded():
        growth(options.folders[0], options.grown) if options.grown else timings(options.folders)

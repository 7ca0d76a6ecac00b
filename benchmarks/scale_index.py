"""The market alone, on the submissions and users of `market-10k`: building, querying and growing.

    python benchmarks/scale_index.py 1000 10000 100000 --cache FOLDER
    python benchmarks/scale_index.py 1000 --grown default elsi-traverse elsi-hash

A market is a number of learnwares, which scale_markets.py makes, or the folder of a run that scale.py left.
Times are processor time on one thread, and every memo is emptied before a build. A build is unpacking,
checking and admitting every submission, and indexing them. A query is both sides' work, lazy refinement
included. It is cold the first time that a user asks, and warm the second. Nothing is signed or traced.
Each market has a process. They take turns at ten queries, so that a drift in the machine's speed affects all.
"""

import argparse
import time
from contextlib import closing
from multiprocessing import Pipe, Process
from pathlib import Path

import numpy as np
from scale_markets import Submitted, generated_market, lone_port, users_of

from wareyard.api.run import make_study
from wareyard.base import stream
from wareyard.cache import forget_everything
from wareyard.folders import RunFolder
from wareyard.market.home import MarketHome
from wareyard.market.registry.changes import Admitted
from wareyard.market.storage.database import Store
from wareyard.methods.losses import weighted_loss
from wareyard.models.model import Model
from wareyard.protocol.definition import Lane
from wareyard.protocol.messages.elsi import Submit
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.port import Received
from wareyard.protocol.roster import SETUP
from wareyard.runtime.direct import play_directly
from wareyard.runtime.scratch import ScratchFile
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import StoredPlan
from wareyard.scenarios.market.protocols import Submission, searches

TIMED_USERS, TURN = 300, 10


def market_of_run(folder):
    plan = StoredPlan.read(folder).plan
    dataset = plan.load_data()
    study = make_study(plan, dataset, False)
    with closing(Store(folder.market)) as store:
        pages = (store.page(rows) for rows in store.paging())
        admitted = [each for page in pages for each in page if isinstance(each, Admitted)]
    submitted = [Submitted(key, points, [onnx for onnx, _ in models]) for key, points, models in admitted]
    return study, submitted, users_of(study, dataset)


class Bench:
    def __init__(self, market, seed=0, cache=None):
        study, self.admitted, self.users = (
            generated_market(int(market), seed, cache)
            if market.isdecimal()
            else market_of_run(RunFolder(Path(market)))
        )
        self.terms, self.scenario = study.terms, study.scenario
        self.lanes = {name: Lane(name, each) for name, each in searches(self.scenario.market.upload).items()}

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
            parts = tuple(ModelPart.pack(Model.from_bytes(onnx)) for onnx in models)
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
        return np.mean([rmse(self.ask(user, method)[1], y) for user, y in self.users])


def rmse(answer, y):
    return weighted_loss(answer.predictions, y, 1 / len(y), False)


def serve(pipe, *market):
    """Builds the market, and then answers each user's number with the time of its query."""
    bench = Bench(*market)
    builds = [bench.build("default") for _ in range(3 if len(bench.admitted) < 1000 else 1)]
    bench.ask(bench.users[-1][0], "default")  # It pays for the imports, and is not among the timed users.
    catalogue = bench.market.home.state.catalogue
    pipe.send((len(catalogue.ids), len(catalogue.specifications), min(builds), len(bench.users) - 1))
    for user in iter(pipe.recv, None):
        pipe.send(bench.ask(bench.users[user][0], "default")[0])


def timings(markets, seed, cache):
    pipes, built = [], []
    for market in markets:
        near, far = Pipe()
        Process(target=serve, args=(far, market, seed, cache), daemon=True).start()
        far.close()
        pipes.append(near)
        built.append(near.recv())
    users = min(TIMED_USERS, *(each[-1] for each in built))
    passes = np.zeros((2, len(pipes), users))
    for seconds in passes:
        for first in range(0, users, TURN):
            for place, pipe in enumerate(pipes):
                for user in range(first, min(first + TURN, users)):
                    pipe.send(user)
                    seconds[place, user] = pipe.recv()
    print("| Learnwares | Specifications | Build, s | Cold query, ms | Warm query, ms |")
    print("|---|---|---|---|---|")
    figures = np.column_stack([[each[2] for each in built], *(1000 * np.median(passes, axis=2))])
    for place, (learnwares, specifications, *_) in enumerate(built):
        ratios = [f" ({each:.2f}×)" if place else "" for each in figures[place] / figures[place - 1]]
        cells = [f"{figure:.1f}{ratio}" for figure, ratio in zip(figures[place], ratios, strict=True)]
        print(f"| {learnwares:,} | {specifications:,} |", " | ".join(cells), "|")


def growth(bench, methods):
    print("| Method | RMSE, built at once | Grown | Difference | Build, s | Growth, s |")
    print("|---|---|---|---|---|---|")
    for method in methods:
        (build, built), (grow, grown) = (
            (bench.build(method, each), bench.loss(method)) for each in (False, True)
        )
        cells = f"{built:.4f} | {grown:.4f} | {grown / built - 1:+.1%} | {build:.1f} | {grow:.1f}"
        print(f"| `{method}` | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("markets", nargs="+")
    parser.add_argument("--cache", type=Path, help="a folder that keeps what is trained")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--grown", metavar="METHOD", nargs="+")
    options = parser.parse_args()
    with single_threaded():
        if options.grown:
            growth(Bench(options.markets[0], options.seed, options.cache), options.grown)
        else:
            timings(options.markets, options.seed, options.cache)

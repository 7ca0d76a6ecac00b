"""A search among 1,000 learnwares, the user's work included, beside the learnware package's.

Set its environment up as in peers.py, add what its market imports, and run this in the same way:

    learnware/bin/pip install pandas tqdm scikit-learn joblib fire psutil sqlalchemy shortuuid docker \\
        rapidfuzz langdetect portalocker lightgbm transformers trl datasets peft lm_eval
    python benchmarks/peers_search.py --learnware learnware/bin/python

Both sides search the same specifications, of 100 points each, for the same users, on one thread. The package
is timed on its user's specification and its statistical searcher, without its database or semantic filter.
It loads no model, so its time stands for both of our markets: one of linear models, and a mixed one, in which
the tasks take turns at a linear model, LightGBM and a network.
"""

import argparse
import os
import statistics
import sys
import tempfile
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import cycle
from pathlib import Path

import numpy as np
from peers import measure

from wareyard import Specification
from wareyard.base import stream
from wareyard.models.training.train import train
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.data.generated import clustered_tasks
from wareyard.scenarios.data.settings import Generated

DEVELOPER_ROWS, USER_ROWS, USERS = 2000, (200, 2000), 20
MARKETS = {"linear": ["linear"], "mixed": ["linear", "lightgbm", "network"]}


def write_tasks(path, count):
    """For each user, two samples of its task: one for a first search, and one for a second."""
    rows = DEVELOPER_ROWS + 2 * max(USER_ROWS)
    *X, y = (each.values for each in clustered_tasks(Generated(count, rows), 0).columns.values())
    X, y = np.stack(X, axis=1).reshape(count, rows, -1), y.reshape(count, rows)
    X = (X - X.mean(axis=(0, 1), dtype=np.float64)) / X.std(axis=(0, 1), dtype=np.float64)
    own = slice(DEVELOPER_ROWS)
    fitted = [Specification.fit(each[own]) for each in X]
    points, weights = np.zeros((count, 100, X.shape[2])), np.zeros((count, 100))
    for task, each in enumerate(fitted):
        points[task, : len(each.weights)], weights[task, : len(each.weights)] = each.points, each.weights
    models = {
        f"{name}-{task}": np.frombuffer(train(learner, a[own], b[own], None, stream(0, task)).onnx, np.uint8)
        for name, learners in MARKETS.items()
        for task, (a, b, learner) in enumerate(zip(X, y, cycle(learners)))
    }
    users = np.random.default_rng(0).choice(count, USERS, replace=False)
    samples = X[users, DEVELOPER_ROWS:].reshape(USERS, 2, max(USER_ROWS), -1)
    np.savez(path, points=points, weights=weights, users=users, samples=samples, **models)


def by_turns(sides, tasks, rows):
    """Each side's result. One runs at a time, for two searches, so a drift in speed affects them all."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(sides)) as pool:
        paths = [Path(folder, side) for side in sides]
        for path in paths:
            os.mkfifo(path)
        pipes = [os.open(path, os.O_RDWR) for path in paths]  # While they are open, a turn can wait in them.
        os.write(pipes[0], b".")
        running = [
            pool.submit(measure, python, "peers_find.py", side, tasks, rows, mine, following)
            for (side, python), mine, following in zip(
                sides.items(), paths, paths[1:] + paths[:1], strict=True
            )
        ]
        wait(running, return_when=FIRST_EXCEPTION)
        for pipe in pipes:  # If one has failed, the others must not wait for it.
            os.write(pipe, b"." * (1 + 2 * USERS))
        found = [each.result() for each in running]
        for pipe in pipes:
            os.close(pipe)
        return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--learnware", metavar="PYTHON", required=True)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--cache", type=Path, help="a folder that keeps what is trained")
    options = parser.parse_args()
    print(
        "| User's rows | Models | Search | wareyard, ms | learnware, ms | Times faster | Task found | By it |"
    )
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        if not (tasks := Path(options.cache or folder, f"tasks-{options.count}.npz")).exists():
            tasks.parent.mkdir(parents=True, exist_ok=True)
            with single_threaded():
                write_tasks(tasks, options.count)
        for rows in USER_ROWS:
            sides = {"learnware": options.learnware} | dict.fromkeys(MARKETS, sys.executable)
            peer, *markets = by_turns(sides, tasks, rows)
            for market, found in zip(MARKETS, markets, strict=True):
                for name, *passes in zip(("cold", "warm"), found, peer, strict=True):
                    ours, theirs = (1000 * statistics.median(each["seconds"]) for each in passes)
                    hits = " | ".join(f"{each['hits']} of {USERS}" for each in passes)
                    times = f"{ours:.1f} | {theirs:.0f} | {theirs / ours:.1f}"
                    print(f"| {rows:,} | {market} | {name} | {times} | {hits} |", flush=True)


if __name__ == "__main__":
    main()

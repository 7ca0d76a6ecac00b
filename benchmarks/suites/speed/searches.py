"""A search among 1,000 learnwares, the user's work included, beside the learnware package's.

Both sides search the same specifications, of 100 points each, for the same users, on one thread. The package
is timed on its user's specification and its statistical searcher, without its database or semantic filter.
It loads no model. In our market, the tasks take turns at a linear model, LightGBM and a network.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import between, table
from benchmarks.suites.speed import specifications
from benchmarks.suites.speed.peers import SIDES, measure
from benchmarks.suites.speed.ranges import ranged_ratio, times_as_long
from wareyard.base import stream

LEARNWARES, DEVELOPER_ROWS, USER_ROWS, USERS = 1000, 2000, (200, 2000), 20
LEARNERS = ("linear", "lightgbm", "network")
PASSES = ("cold", "warm")


def searches(setup: Setup, count: int, users: int) -> dict[int, dict[str, Any]]:
    """By the user's rows, the side and the pass: each user's milliseconds, and how many found their task."""
    write_tasks(tasks := setup.scratch / "tasks.npz", count, users)
    sides = {"learnware": setup.python("learnware"), "wareyard": sys.executable}
    return {rows: by_turns(sides, tasks, rows, users) for rows in USER_ROWS}


def write_tasks(path: Path, count: int, users: int) -> None:
    """For each user, two samples of its task: one for a first search, and one for a second."""
    from wareyard import Specification
    from wareyard.models.training.train import train
    from wareyard.scenarios.data.generated import clustered_tasks
    from wareyard.scenarios.data.settings import Generated

    rows = DEVELOPER_ROWS + 2 * max(USER_ROWS)
    *X, y = (each.values for each in clustered_tasks(Generated(count, rows), 0).columns.values())
    X, y = np.stack(X, axis=1).reshape(count, rows, -1), y.reshape(count, rows)
    X = (X - X.mean(axis=(0, 1), dtype=np.float64)) / X.std(axis=(0, 1), dtype=np.float64)
    own = slice(DEVELOPER_ROWS)
    points, weights = np.zeros((count, 100, X.shape[2])), np.zeros((count, 100))
    for task, each in enumerate(Specification.fit(each[own]) for each in X):
        points[task, : len(each.weights)], weights[task, : len(each.weights)] = each.points, each.weights
    models = {
        f"model-{task}": np.frombuffer(train(learner, a[own], b[own], None, stream(0, task)).onnx, np.uint8)
        for task, (a, b, learner) in enumerate(zip(X, y, cycle(LEARNERS)))
    }
    chosen = np.random.default_rng(0).choice(count, users, replace=False)
    samples = X[chosen, DEVELOPER_ROWS:].reshape(users, 2, max(USER_ROWS), -1)
    np.savez(path, points=points, weights=weights, users=chosen, samples=samples, **models)


def by_turns(sides: Mapping[str, str], tasks: Path, rows: int, users: int) -> dict[str, Any]:
    """Each side's result. One runs at a time, for two searches, so a drift in speed affects both."""
    paths = [tasks.with_name(f"{side}-{rows}") for side in sides]
    with ExitStack() as stack:
        for path in paths:
            os.mkfifo(path)
        # While the pipes are open, a turn can wait in them.
        pipes = [stack.enter_context(path.open("r+b", buffering=0)) for path in paths]
        pool = stack.enter_context(ThreadPoolExecutor(len(sides)))
        pipes[0].write(b".")
        running = {
            side: pool.submit(measure, python, SIDES / "search.py", side, tasks, rows, mine, following)
            for (side, python), mine, following in zip(
                sides.items(), paths, paths[1:] + paths[:1], strict=True
            )
        }
        try:
            wait(running.values(), return_when=FIRST_EXCEPTION)
        finally:
            for pipe in pipes:  # If one has failed, the other must not wait for it.
                pipe.write(b"." * (1 + 2 * users))
        return {side: dict(zip(PASSES, each.result(), strict=True)) for side, each in running.items()}


def _pairs(values: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any], Mapping[str, Any]]]:
    """Each kind of search, with our result and theirs."""
    for rows, sides in values["searches"].items():
        for name in PASSES:
            yield f"{int(rows):,}, {name}", sides["wareyard"][name], sides["learnware"][name]


def times(values: Mapping[str, Any]) -> str:
    rows = (
        [label, f"{median(ours['ms']):.0f}", ranged_ratio(theirs["ms"], ours["ms"])]
        for label, ours, theirs in _pairs(values)
    )
    return table(["User's rows", "Ours, ms", "Speed-up"], rows)


def hits(values: Mapping[str, Any]) -> str:
    def share(passes: Sequence[Mapping[str, Any]]) -> str:
        return f"{sum(each['hits'] for each in passes)} of {sum(len(each['ms']) for each in passes)}"

    _, ours, theirs = zip(*_pairs(values), strict=True)
    return f"{share(ours)} searches, and the package in {share(theirs)}"


def readme(values: Mapping[str, Any]) -> str:
    fits = (values[name]["ms"] for name in specifications.CASES.values())
    fitting = [times_as_long(ms["learnware"], ms["wareyard"]) for ms in fits]
    searching = [times_as_long(theirs["ms"], ours["ms"]) for _, ours, theirs in _pairs(values)]
    return (
        f"{between(fitting, '.0f')} times as fast as the learnware package at fitting a specification, and "
        f"{between(searching, '.0f')} times at a search among {LEARNWARES:,}"
    )


SUITE = Suite(
    [Case("searches", searches, (LEARNWARES, USERS), 200, ("learnware",), timed=True)],
    {"searches-beside": times, "searches-found": hits, "readme-learnware-speed": readme},
)

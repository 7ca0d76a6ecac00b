"""How a build and a query grow with the market, and what a market loses by growing while it serves.

A query is cold the first time that a user asks, and warm the second. Each market has a process. They take
turns at ten queries, so that a drift in the machine's speed affects all.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import listed, table

if TYPE_CHECKING:
    from benchmarks.suites.speed.bench import Bench

SIZES, TIMED_USERS, TURN = (1000, 10_000, 100_000), 300, 10
GROWN = ("default", "elsi-traverse", "elsi-hash")


@cache
def _bench(learnwares: int, folder: Path) -> "Bench":
    from benchmarks.suites.speed.bench import Bench

    return Bench(learnwares, folder)


def _build(learnwares: int, folder: Path) -> dict[str, float]:
    """A short build is the least of three."""
    bench = _bench(learnwares, folder)
    build = min(bench.build("default") for _ in range(3 if len(bench.submitted) < 1000 else 1))
    bench.ask(bench.users[-1][0], "default")  # It pays for the imports, and is not among the timed users.
    return {"learnwares": bench.learnwares, "build": build}


def _ask(learnwares: int, folder: Path, users: slice) -> list[float]:
    bench = _bench(learnwares, folder)
    return [bench.ask(user, "default")[0] for user, _ in bench.users[:-1][users]]


def timings(setup: Setup, sizes: Sequence[int], users: int) -> list[dict[str, float]]:
    with ExitStack() as stack:
        processes = {
            size: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for size in sizes
        }
        found = {
            size: process.submit(_build, size, setup.scratch).result() for size, process in processes.items()
        }
        for name in ("cold", "warm"):
            seconds: dict[int, list[float]] = {size: [] for size in sizes}
            for first in range(0, users, TURN):
                turn = slice(first, min(first + TURN, users))
                for size, process in processes.items():
                    seconds[size] += process.submit(_ask, size, setup.scratch, turn).result()
            for size in sizes:
                found[size][name] = 1000 * median(seconds[size])
    return list(found.values())


def built_and_grown(setup: Setup, learnwares: int) -> dict[str, dict[str, float]]:
    bench, losses = _bench(learnwares, setup.scratch), {method: {} for method in GROWN}
    for method in GROWN:
        for way in ("built", "grown"):
            bench.build(method, way == "grown")
            losses[method][way] = bench.loss(method)
    return losses


def growth(values: Mapping[str, Any]) -> str:
    keys, (first, *_) = ("build", "cold", "warm"), (markets := values["growth/times"])
    rows = [[f"{first['learnwares']:,}", *(f"{first[key]:.1f}" for key in keys)]]
    for small, large in pairwise(markets):
        cells = (f"{large[key]:.1f} ({large[key] / small[key]:.2f}×)" for key in keys)
        rows.append([f"{large['learnwares']:,}", *cells])
    return table(["Learnwares", "Build, s", "Cold, ms", "Warm, ms"], rows)


def grown(values: Mapping[str, Any]) -> str:
    losses = values["growth/grown"]
    changes = {method: f"{each['grown'] / each['built'] - 1:+z.1%}" for method, each in losses.items()}
    return listed([f"{change.replace('-', '−')} for `{method}`" for method, change in changes.items()])


SUITE = Suite(
    [
        Case("growth/times", timings, (SIZES, TIMED_USERS), 230, timed=True),
        Case("growth/grown", built_and_grown, (SIZES[0],), 80),
    ],
    {"growth": growth, "growth-grown": grown},
)

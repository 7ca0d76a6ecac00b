"""Round trips a second between one server and many clients on Ray, beside Flower's."""

import os
import sys
from collections.abc import Mapping
from statistics import median
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.speed.peers import SIDES, measure
from benchmarks.suites.speed.ranges import ranged, ranged_ratio

CLIENTS, REPEATS = 1000, 5


def rates(setup: Setup, clients: int, repeats: int) -> dict[str, Any]:
    """Each side reports when each round ended. The first is start-up, and the rate is that of the rest."""
    sides = {
        "wareyard": (sys.executable, "echo_wareyard.py", 11),
        "flower": (setup.python("flower"), "echo_flower.py", 3),
    }
    found: dict[str, Any] = {side: {"rates": []} for side in sides}
    for _ in range(repeats):
        for side, (python, script, rounds) in sides.items():
            run = measure(python, SIDES / script, clients, rounds, len(os.sched_getaffinity(0)))
            first, *_, last = run["ends"]
            found[side]["rates"].append(clients * (rounds - 1) / (last - first))
            found[side]["payload"] = run["payload"]
    return found


def _rates(values: Mapping[str, Any]) -> tuple[list[float], list[float]]:
    return values["round-trips"]["wareyard"]["rates"], values["round-trips"]["flower"]["rates"]


def sentence(values: Mapping[str, Any]) -> str:
    ours, theirs = _rates(values)
    return (
        f"{len(ours)} runs we make {ranged(ours)} a second and Flower {ranged(theirs)}, "
        f"a ratio of {ranged_ratio(ours, theirs)}"
    )


def readme(values: Mapping[str, Any]) -> str:
    ours, theirs = map(median, _rates(values))
    return (
        f"{ours:,.0f} round trips a second against Flower's {theirs:,.0f}, or {ours / theirs:.0f} times as "
        f"many, among {CLIENTS:,} clients and with an array in each of our replies"
    )


SUITE = Suite(
    [Case("round-trips", rates, (CLIENTS, REPEATS), 240, ("flower",), timed=True)],
    {"round-trips": sentence, "readme-flower": readme},
)

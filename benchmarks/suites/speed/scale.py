"""Whole runs of `market-10k` on Ray: time, memory and each role's share."""

from collections.abc import Mapping
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import table
from benchmarks.suites.speed.processes import seconds, summary_hash, watched_run

LEARNWARES_A_PART, MOST_USERS = 3.125, 1000
ROLES = ("driver", "market", "shard", "developer", "user")
# Learnwares, workers and shards. The first is also audited, and is what resuming is measured against.
PLAIN, SHARDED, WIDE, LARGE = SHAPES = (10_000, 2, 1), (10_000, 2, 2), (10_000, 8, 8), (100_000, 2, 2)

Shape = tuple[int, int, int]


def name_of(shape: Shape) -> str:
    return "large-markets/{}-{}x{}".format(*shape)


def settings_of(learnwares: int) -> dict[str, int]:
    parts = round(learnwares / LEARNWARES_A_PART)
    return {"data.generated.parts": parts, "data.users.count": min(parts, MOST_USERS)}


def market(learnwares: int, shards: int) -> list[str]:
    """As arguments of `wareyard run`."""
    settings = settings_of(learnwares) | {"market.shards": shards}
    return ["market-10k", *(f"--set={key}={value}" for key, value in settings.items())]


def whole_run(setup: Setup, shape: Shape, audited: bool) -> dict[str, Any]:
    """It has as many cores as workers, if there are so many."""
    (learnwares, workers, shards), out = shape, setup.scratch / "run"
    measured = watched_run(*market(learnwares, shards), "--workers", workers, "--out", out, cores=workers)
    measured["summary"] = summary_hash(out)
    return measured | ({"audit": seconds("audit", out)} if audited else {})


def roles(values: Mapping[str, Any]) -> str:
    rows = []
    for learnwares, workers, shards in SHAPES:
        run = values[name_of((learnwares, workers, shards))]
        busiest = (f"{run['busiest'][role]:.0f}" if role in run["busiest"] else "" for role in ROLES)
        whole = f"{run['seconds']:,.0f}", f"{run['gib']:.1f}"
        rows.append([f"{learnwares:,}", f"{workers}/{shards}", *whole, *busiest])
    return table(["Learnwares", "Workers/shards", "Seconds", "GiB", *map(str.title, ROLES)], rows)


def tenfold(values: Mapping[str, Any]) -> str:
    small, large = values[name_of(SHARDED)], values[name_of(LARGE)]
    alike = len({values[name_of(shape)]["summary"] for shape in (PLAIN, SHARDED, WIDE)}) == 1
    return (
        f"smaller runs have {'one digest' if alike else '**different results**'}, and the largest takes "
        f"{large['seconds'] / small['seconds']:.1f} times as long as the second"
    )


def readme(values: Mapping[str, Any]) -> str:
    small, large = values[name_of(PLAIN)], values[name_of(LARGE)]
    return (
        f"{PLAIN[0]:,} learnwares take {small['seconds']:.0f} s and {small['gib']:.1f} GiB, training "
        f"included, and {LARGE[0]:,} take {large['seconds'] / 60:.0f} minutes and {large['gib']:.1f} GiB"
    )


SUITE = Suite(
    [
        Case(name_of(shape), whole_run, (shape, shape == PLAIN), length, timed=True)
        for shape, length in zip(SHAPES, (340, 100, 125, 750), strict=True)
    ],
    {"large-markets": roles, "large-markets-tenfold": tenfold, "readme-scale": readme},
)

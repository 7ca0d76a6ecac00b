"""Whole commands by the clock, as a user sees them: runs beside their audits, and a sweep."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import table
from benchmarks.suites.speed.processes import seconds
from benchmarks.suites.speed.ranges import ranged, times_as_long
from benchmarks.suites.speed.scale import PLAIN, name_of

REPEATS = 3
# Protocol settings only, so that the cells share their trained models.
TWENTY_CELLS = (
    "budget.query.bytes=2000,5000,20000,50000,null",
    "network.preset=broadband,mobile",
    "market.compress=false,true",
)


def run_and_audit(
    setup: Setup, arguments: Sequence[str], data: str | None, repeats: int
) -> dict[str, list[float]]:
    """`data` is the scenario's folder among the publishers' files."""
    runs, audits, source = [], [], ["--data", setup.data / data] if data else []
    for repeat in range(repeats):
        out = setup.scratch / str(repeat)
        runs.append(seconds("run", *arguments, *source, "--out", out))
        audits.append(seconds("audit", out))
    return {"run": runs, "audit": audits}


def sweep(setup: Setup, varied: Sequence[str]) -> float:
    return seconds(
        "sweep", "flights", *(f"--vary={each}" for each in varied), "--out", setup.scratch / "sweep"
    )


def asking_for_help(_: Setup) -> list[float]:
    return [seconds("--help") for _ in range(REPEATS)]


def audits(values: Mapping[str, Any]) -> str:
    large = values[name_of(PLAIN)]
    times = {
        "`flights`": values["commands/flights"],
        "`bank`": values["commands/bank"],
        "`beijing`, ε=8": values["commands/beijing"],
        "`market-10k`": {"run": [large["seconds"]], "audit": [large["audit"]]},
    }
    rows = (
        [name, ranged(each["run"], 1), f"{times_as_long(each['audit'], each['run']):.1f}×"]
        for name, each in times.items()
    )
    return table(["Scenario", "Run, s", "Audit/run"], rows)


def others(values: Mapping[str, Any]) -> str:
    ratio = values["commands/sweep"] / median(values["commands/flights"]["run"])
    return f"takes {ratio:.1f} times as long as one run, and `--help` {median(values['commands/help']):.2f} s"


_PRIVATE = ("beijing", "--set=privacy.epsilon=8")
SUITE = Suite(
    [
        Case("commands/flights", run_and_audit, (("flights",), None, REPEATS), 70, timed=True),
        Case("commands/bank", run_and_audit, (("bank",), "bank", 1), 35, ("data",), timed=True),
        Case("commands/beijing", run_and_audit, (_PRIVATE, "beijing_air", 1), 50, ("data",), timed=True),
        Case("commands/sweep", sweep, (TWENTY_CELLS,), 40, timed=True),
        Case("commands/help", asking_for_help, seconds=1, timed=True),
    ],
    {"commands": audits, "commands-sweep": others},
)

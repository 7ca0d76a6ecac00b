"""How long `--resume` takes after the driver is killed, over the time of the whole run."""

from collections.abc import Mapping
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.speed.processes import summary_hash, watched_run
from benchmarks.suites.speed.scale import PLAIN, Shape, market, name_of

KILLED_AT = 0.8  # of the whole run's time


def moment(stages: Mapping[str, float], share: float) -> tuple[str, float]:
    """The stage in which that share of a run has passed, and the seconds into it.

    Counted from the run's start, a kill would come in a later stage whenever the machine is quicker.
    """
    left = share * sum(stages.values())
    for stage, length in stages.items():
        if left < length:
            return stage, left
        left -= length
    raise ValueError("The share must be below 1.")


def resumed(setup: Setup, shape: Shape, whole: Mapping[str, Any]) -> dict[str, Any]:
    (learnwares, workers, shards), out = shape, setup.scratch / "run"
    arguments = *market(learnwares, shards), "--workers", workers, "--out", out, "--resume"
    watched_run(*arguments, cores=workers, kill_at=moment(whole["stages"], KILLED_AT))
    run = watched_run(*arguments, cores=workers)
    return {
        "seconds": run["seconds"],
        "whole": whole["seconds"],
        "stages": run["stages"],
        "same": summary_hash(out) == whole["summary"],
    }


def sentence(values: Mapping[str, Any]) -> str:
    run = values["resuming"]
    return (
        f"{KILLED_AT:.0%} of `market-10k`, `--resume` takes {run['seconds'] / run['whole']:.0%} of the whole "
        f"run's time, and gives {'the same' if run['same'] else '**another**'} summary"
    )


SUITE = Suite(
    [Case("resuming", resumed, (PLAIN,), 130, after=(name_of(PLAIN),), timed=True)], {"resuming": sentence}
)

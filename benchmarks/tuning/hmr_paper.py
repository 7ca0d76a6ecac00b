"""Chooses the constants of HMR as published, on validation rows and on seeds that no table reports.

    python -m benchmarks.tuning.hmr_paper DATA_FOLDER --keep FOLDER [--only digits] [--cases authors restart]

Each case changes the authors' constants in the way that its name says. Each finished run is saved in the
folder and not repeated, so the search can be stopped and resumed.
"""

import argparse
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

from benchmarks.suites.hmr import validation
from benchmarks.suites.hmr.playing import calibration, played
from benchmarks.tuning.trials import kept
from wareyard.api.run import make_study
from wareyard.parties.peer import paper

SEEDS = {"hmr-toy": 5, "digits": 10, "fashion-2c": 2, "fashion-3b": 2, "handwriting": 1}
AUTHORS = {"rate": 1e-4, "replays": 1, "epochs": 1, "restart": False, "batch": 1, "precision": "float32"}
CASES = {
    "authors": {},
    "restart": {"rate": None, "restart": True},  # from the learner's own rate down to 0, in every calibration
    "rate-1e-3": {"rate": 1e-3},
    "rate-3e-3": {"rate": 3e-3},
    "rate-1e-2": {"rate": 1e-2},
    "epochs-2": {"epochs": 2},
    "batch-5": {"batch": 5},
    "float16": {"precision": "float16"},
    "replays-10": {"replays": 10},
    "replays-100": {"replays": 100},
    **{
        f"replays-10-rate-{rate}": {"replays": 10, "rate": float(rate)}
        for rate in ("3e-5", "3e-4", "1e-3", "3e-3", "1e-2")
    },
    "chosen": {"rate": None, "replays": None, "precision": None},  # what a scenario gets by default
}


def measure(scenario: str, seed: int, constants: Mapping[str, Any], data: Path) -> dict[str, Any]:
    settings = {f"hmr.{key}": value for key, value in constants.items() if key not in ("epochs", "restart")}
    settings["hmr.method"] = "paper"
    with ExitStack() as patches:
        patches.enter_context(patch.object(paper, "EPOCHS", constants["epochs"]))
        if constants["restart"]:
            patches.enter_context(patch.object(paper.PaperSession, "_rates", lambda _: None))
        plan, dataset = validation.load(scenario, seed=seed, data=data, settings=settings)
        study = make_study(plan, dataset, compare=False)
        return calibration(study, *patches.enter_context(played(plan, study)))


def result(scenario: str, seed: int, case: str, data: Path, keep: Path) -> dict[str, Any]:
    print(f"{scenario}, seed {seed}, {case}", flush=True)
    work = partial(measure, scenario, seed, AUTHORS | CASES[case], data)
    return kept(keep / f"{scenario}-{seed}-{case}.json", work)


def cell(runs: Sequence[Mapping[str, Any]]) -> str:
    accuracy, sent = (fmean(run[key] for run in runs) for key in ("accuracy", "bytes"))
    return f"{100 * accuracy:.1f} ({sent / 1e6:.2g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds Omniglot's zips")
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    runs = {case: {scenario: [] for scenario in args.only} for case in args.cases}
    for scenario in args.only:
        for seed in range(validation.FIRST_SEED, validation.FIRST_SEED + SEEDS[scenario]):
            for case in args.cases:
                runs[case][scenario].append(result(scenario, seed, case, args.data, args.keep))
    print("\nValidation accuracy in per cent, and MB sent: means over so many seeds.\n")
    print("| Case | " + " | ".join(f"`{name}` ({SEEDS[name]})" for name in args.only) + " |")
    print("|---" * (1 + len(args.only)) + "|")
    for case, by_scenario in runs.items():
        print("| " + " | ".join([case, *map(cell, by_scenario.values())]) + " |")


if __name__ == "__main__":
    main()

"""Varies each constant of HMR's default method in turn, on validation rows and seeds that no table reports.

    python -m benchmarks.tuning.hmr_tuning DATA_FOLDER [--only stand-ins] [--keep FOLDER]

Each figure is the change in accuracy, in points, from the constants as they stand. With --keep, finished runs
are saved and not repeated. Empty that folder once the method has changed.
"""

import argparse
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

from benchmarks.suites.hmr import validation
from benchmarks.tuning.trials import kept
from wareyard.api.run import make_study
from wareyard.parties.peer.council.session import CouncilSession
from wareyard.parties.peer.peer import DefaultPeer
from wareyard.runtime.direct import play_directly
from wareyard.runtime.threads import single_threaded

MIXED = {"hmr.learners": ["lightgbm", "network", "linear"]}
POSTURES = {
    "kind": "hmr",
    "data": {
        "path": "Postures.csv",
        "target": "Class",
        "drop": ["User"],
        "partition": {"by": "classes", "classes": [[1], [2], [3]]},
    },
}
SKEWED = {"data.partition.parties": 20, "data.partition.alpha": 0.1}
# By name: the scenario, its settings, and the number of seeds.
CASES = {
    "digits": ("digits", {}, 4),
    "digits, mixed": ("digits", MIXED, 4),
    "postures, mixed": (POSTURES, MIXED, 2),
    "hmr-toy": ("hmr-toy", {"hmr.method": "default"}, 4),
    "fashion-7": ("fashion-7", {"hmr.budget": 0}, 1),
    "fashion-100": ("fashion-100", {}, 1),
    "fashion, 20 peers": ("fashion-100", SKEWED, 1),
    "handwriting": ("handwriting", {}, 1),
}
_MATHS, _COUNCIL = "wareyard.methods.hmr.", "wareyard.parties.peer.council."
# By name: the cases, and the other values of each constant or scenario key.
SWEEPS = {
    "stand-ins": (
        ["digits", "postures, mixed", "fashion-7"],
        {
            _MATHS + "widened.BETWEEN": [0, 1],
            _MATHS + "widened.NEIGHBOURS": [3, 20],
            _MATHS + "stand_ins._SPREAD": [0.7, 1],
            _MATHS + "stand_ins._JITTER": [0.2, 0.7],
            _MATHS + "stand_ins._NEAR_CELLS": [3, 30],
            _MATHS + "stand_ins._USES_OF_A_ROW": [0, 5],
            _COUNCIL + "learning.STAND_INS_A_ROW": [3, 12],
        },
    ),
    "relay": (
        ["fashion-100", "fashion, 20 peers"],
        {
            "hmr.laps": [0, 1, 6],
            _COUNCIL + "learning.STAND_INS": [5000, 50_000],
            _COUNCIL + "learning.RELAY_EPOCHS": [6, 18],
            _COUNCIL + "learning.RELAY_RATE": [0.25, 1],
            _COUNCIL + "learning.RELAY_OFFSET": [0, 1],
            _COUNCIL + "learning.TOUCH_UP_RATE": [0, 0.05],
        },
    ),
    "weighing": (
        ["digits, mixed", "postures, mixed", "hmr-toy"],
        {
            _MATHS + "pool.PENALTY": [0.5, 15],
            _MATHS + "pool.FLOOR": [1e-6, 1e-2],
            _MATHS + "widened.PILE": [1],
            _MATHS + "widened.PULL": [0, 4],
            _COUNCIL + "judging.HELD_OUT": [0.1, 0.25],
            _COUNCIL + "learning.STAND_INS_AT_ONCE": [0],
        },
    ),
    "triples": (
        ["digits", "digits, mixed", "postures, mixed", "hmr-toy"],
        {
            "hmr.budget": [0],
            "hmr.stop_early": [False],
            "hmr.replays": [1, 15],
            _COUNCIL + "schedule.BATCHES": [2],
            _COUNCIL + "learning.AGAIN_EPOCHS": [0.25, 1],
        },
    ),
    "handwriting": (
        ["handwriting"],
        {"hmr.budget": [0], "hmr.stop_early": [False], "hmr.stand_ins": ["scatter"]},
    ),
}


def measure(case: str, seed: int, data: Path, settings: dict[str, Any]) -> dict[str, float]:
    """The real parties, with no links between them. They train no model alone first, as none is needed."""
    scenario, own, _ = CASES[case]
    plan, dataset = validation.load(scenario, seed=seed, data=data, settings=own | settings)
    study = make_study(plan, dataset, False)
    for home in study.homes:
        home.local.model = None
    parties = [DefaultPeer(home, {}) for home in study.homes]
    with single_threaded():
        play_directly(parties, study.lanes[1], seed)
        session: CouncilSession = parties[-1]._session
        scores = [part.model.scores(dataset.test.X) for part in session.joint.models]
    right = session.joint.logits(scores).argmax(axis=1) == dataset.test.y
    return {"accuracy": 100 * float(right.mean()), "examples": session.state.examples}


def result(case: str, seed: int, data: Path, keep: Path, name: str | None, value: Any) -> dict[str, float]:
    def work() -> dict[str, float]:
        if name and name.startswith("wareyard."):
            with patch(name, value):
                return measure(case, seed, data, {})
        return measure(case, seed, data, {name: value} if name else {})

    return kept(keep / f"{case}-{seed}-{name}-{value}.json", work)


def sweep(cases: Sequence[str], constants: Mapping[str, Sequence[Any]], data: Path, keep: Path) -> None:
    changes = [(None, None), *((name, value) for name, values in constants.items() for value in values)]
    runs = {(case, change): [] for case in cases for change in changes}
    for case in cases:
        for seed in range(validation.FIRST_SEED, validation.FIRST_SEED + CASES[case][2]):
            print(f"{case}, seed {seed}", flush=True)
            for change in changes:
                runs[case, change].append(result(case, seed, data, keep, *change))
    print("\n| Constant | Value | " + " | ".join(cases) + " |\n" + "|---" * (len(cases) + 2) + "|")
    for name, value in changes:
        cells = []
        for case in cases:
            accuracy, examples = (fmean(run[key] for run in runs[case, (name, value)]) for key in _KEYS)
            before = fmean(run["accuracy"] for run in runs[case, changes[0]])
            cells.append(f"{accuracy - before:+.2f}" if name else f"{accuracy:.2f}")
            cells[-1] += f" ({examples:g} rows)" if examples else ""
        label = f"{name.rpartition('.')[2]} | {value}" if name else "As they stand | "
        print(f"| {label} | " + " | ".join(cells) + " |", flush=True)


_KEYS = "accuracy", "examples"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds Postures.csv and Omniglot's zips")
    parser.add_argument("--only", nargs="+", choices=SWEEPS, default=list(SWEEPS))
    parser.add_argument("--keep", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            sweep(*SWEEPS[name], args.data, args.keep or Path(scratch))


if __name__ == "__main__":
    main()

"""The search that tuned HMR's rivals.

    python -m benchmarks.tuning.hmr_rivals DATA_FOLDER --keep FOLDER [--only fedavg/digits]

It changes one setting at a time, on validation rows and seeds from 100. Each trial is saved in --keep and not
repeated, so it can be stopped and resumed.
"""

import argparse
import hashlib
import json
from pathlib import Path
from statistics import fmean

from benchmarks.suites.hmr import validation
from benchmarks.suites.hmr.sizing import Changes, sized
from benchmarks.tuning.trials import kept
from wareyard.scenarios.hmr.rivals import RIVALS

POSTURES = {
    "kind": "hmr",
    "data": {"path": "Postures.csv", "target": "Class", "party": ["User", "Class"], "drop": ["User"]},
}
# By name: the scenario, the bytes, and how many seeds. Small data sets need several to be told from noise.
CASES = {
    "digits": ("digits", 300_000, 3),
    "postures": (POSTURES, 300_000, 2),
    "fashion-2c": ("fashion-2c", 700_000, 1),
    "fashion-3a": ("fashion-3a", 1_500_000, 1),
    "fashion-3b": ("fashion-3b", 450_000, 1),
    "fashion-7": ("fashion-7", 3_000_000, 1),
    "fashion-100": ("fashion-100", 15_000_000, 1),
}
# Each line lists alternatives. Adam's rates are of another size than SGD's.
STEPS = {
    "fedavg": [
        [{"steps": each} for each in (15, 40, 100, 250)],
        [{"clients": each} for each in (1, 2, 4, 8)],
        [{"optimiser": "sgd", "rate": each} for each in (0.25, 0.5, 1.0, 2.0)]
        + [{"optimiser": "adam", "rate": each} for each in (0.003, 0.01, 0.03)],
        [{"momentum": each} for each in (0.0, 0.3, 0.5, 0.7, 0.9)],
        [{"server_rate": each} for each in (0.5, 0.75, 1.0, 1.5)],
        [{"batch": each} for each in (32, 64, 128)],
        [{"width": each} for each in (1, 0.5, 0.25, 0.125)],
    ],
    "statistics": [
        [{"classifier": "ridge", "ridge": each} for each in (0.0003, 0.003, 0.03)]
        + [{"classifier": "lda", "ridge": each} for each in (0.003, 0.03)],
        [{"kind": "relu", "scale": each} for each in (0.5, 1.0, 4.0)]
        + [{"kind": "fourier", "scale": each} for each in (0.5, 1.0)],
        [{"precision": each} for each in ("8-bit", "float16")],
        [{"share": each} for each in (1, 0.5, 0.25)],
    ],
}
START = {
    "fedavg": {
        "clients": 1,
        "steps": 100,
        "optimiser": "sgd",
        "rate": 1.0,
        "momentum": 0.5,
        "server_rate": 1.0,
        "batch": 64,
        "width": 1,
    },
    "statistics": {
        "classifier": "ridge",
        "ridge": 0.003,
        "kind": "relu",
        "scale": 1.0,
        "precision": "8-bit",
        "share": 1,
    },
}


def tune(rival: str, case: str, data: Path, keep: Path, passes: int) -> None:
    scenario, limit, seeds = CASES[case]
    loaded = []

    def accuracy(changes: Changes) -> float:
        def work() -> float:
            for seed in range(validation.FIRST_SEED + len(loaded), validation.FIRST_SEED + seeds):
                loaded.append(validation.load(scenario, seed=seed, data=data))
            return fmean(sized(*each, limit, rival, changes)["accuracy"] or 0 for each in loaded)

        trial = hashlib.sha256(json.dumps([limit, changes], sort_keys=True).encode()).hexdigest()[:16]
        return kept(keep / f"{rival}-{case}-{trial}.json", work)

    best = START[rival]
    for line in STEPS[rival] * passes:
        tried = [(accuracy(best | each), each) for each in line]
        print("  " + "; ".join(f"{' '.join(map(str, e.values()))}: {a:.2%}" for a, e in tried), flush=True)
        top, change = max(tried, key=lambda pair: pair[0])
        best = best | change if top > accuracy(best) else best
    print(f"{rival} on {case}, {limit:,} bytes: {accuracy(best):.2%} with {best}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds Postures.csv")
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=[""], help="the RIVAL/CASE whose names start so")
    parser.add_argument("--passes", type=int, default=2)
    args = parser.parse_args()
    for rival in RIVALS:
        for case in CASES:
            if f"{rival}/{case}".startswith(tuple(args.only)):
                tune(rival, case, args.data, args.keep, args.passes)


if __name__ == "__main__":
    main()

"""Accuracy, bytes and audited exposure of HMR and its rivals: the table in docs/audit.md.

    python benchmarks/hmr_exposure.py DATA_FOLDER --keep FOLDER [--only digits] [--seeds 1]

Exposure is `members_found` in audit.json. Each finished run is saved in the folder and not repeated, so the
benchmark can be stopped and resumed.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean

import wareyard
from wareyard.folders import write_json

SEEDS = {"digits": 5, "fashion-2c": 2, "fashion-100": 2}
WITHOUT_THE_PAPER = {"fashion-100"}  # Its traffic grows with the square of the peers.
COLUMNS = "Scenario", "Method", "Accuracy", "MB", "Found", "By", "In collusion"


def measure(scenario, seed, data):
    with tempfile.TemporaryDirectory() as scratch:
        done = wareyard.run(
            scenario,
            out=Path(scratch, "run"),
            data=None if scenario == "digits" else data,
            seed=seed,
            compare=scenario not in WITHOUT_THE_PAPER,
            baselines=True,
            backend="local",
            progress=False,
        )
        found = wareyard.audit_run(done.folder, workers=1, report=False)["members_found"]
    return {lane: figures | found[lane] for lane, figures in done.summary["calibration"].items()}


def result(scenario, seed, args):
    saved = args.keep / f"{scenario}-{seed}.json"
    if not saved.exists():
        print(f"{scenario}, seed {seed}", flush=True)
        write_json(saved, measure(scenario, seed, args.data))
    return json.loads(saved.read_text())


def cells(runs):
    """Means over the seeds, with the range of the exposure, and the attack that was strongest most often."""
    shares = [run["share"] for run in runs]
    span = (
        f" ({100 * min(shares):.1f} to {100 * max(shares):.1f})" if max(shares) - min(shares) > 5e-4 else ""
    )
    attacks = Counter("{observer}: `{method}`, {payload}".format(**run) for run in runs)
    return [
        f"{fmean(run['accuracy'] for run in runs):.1%}",
        f"{fmean(run['bytes'] for run in runs) / 1e6:.3g}",
        f"{fmean(shares):.1%}{span}",
        attacks.most_common(1)[0][0],
        f"{fmean(run['with_coalitions']['share'] for run in runs):.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--seeds", type=int, default=5, help="at most")
    args = parser.parse_args()
    args.keep.mkdir(parents=True, exist_ok=True)
    lines = [COLUMNS, ["---"] * len(COLUMNS)]
    for scenario in args.only:
        runs = [result(scenario, seed, args) for seed in range(min(SEEDS[scenario], args.seeds))]
        for place, lane in enumerate(runs[0]):
            name = "" if place else f"`{scenario}`, {len(runs)} seeds"
            lines.append([name, lane, *cells([run[lane] for run in runs])])
    print(*("| " + " | ".join(line) + " |" for line in lines), sep="\n")


if __name__ == "__main__":
    main()

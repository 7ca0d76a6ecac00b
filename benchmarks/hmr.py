"""Every figure in docs/hmr.md, as means over seeds.

    python benchmarks/hmr.py DATA_FOLDER [--seeds 5] [--only fashion] [--keep FOLDER]

With --keep, each finished run is saved there and not repeated, so the benchmark can be stopped and resumed.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import fmean, stdev

import wareyard
from wareyard.folders import write_json
from wareyard.report.toolkit.text import size

SPLITS = [f"fashion-{split}" for split in ("2a", "2b", "2c", "3a", "3b", "7")]
COMPARED = ["hmr-toy", "digits", *SPLITS, "handwriting"]
BATCHES = [("paper", 5), ("paper", 20), ("default", 1), ("default", 20)]

# By name: the scenario, its settings, and whether the other method runs too.
CASES = {
    **{name: (name, {}, True) for name in COMPARED},
    **{
        f"batch-{method}-{batch}": ("digits", {"hmr.method": method, "hmr.batch": batch}, False)
        for method, batch in BATCHES
    },
    "digits-market": ("digits-market", {}, False),
    "fashion-100": ("fashion-100", {}, False),
}


def measure(case, seed, data):
    scenario, settings, compare = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        options = {"seed": seed, "data": data, "settings": settings, "compare": compare}
        summary = wareyard.run(scenario, out=folder, backend="local", progress=False, **options).summary
        summary |= {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        details = json.loads(Path(folder, "details.json").read_text())
    if curve := details.get("hmr", {}).get("curves", {}).get("default"):
        # The curve starts where a run with hmr.budget = 0 ends.
        summary["no_rows"] = curve[0]
    return summary


def result(case, seed, data, keep):
    saved = keep / f"{case}-{seed}.json"
    if not saved.exists():
        print(f"{case}, seed {seed}", flush=True)
        write_json(saved, measure(case, seed, data))
    return json.loads(saved.read_text())


def values(runs, key):
    for name in key.split("."):
        runs = [run[name] for run in runs]
    return runs


def percent(runs, key):
    """The mean and the standard deviation over seeds."""
    shares = [100 * share for share in values(runs, key)]
    return f"{fmean(shares):.1f}" + (f" ± {stdev(shares):.1f}" if len(shares) > 1 else "")


def row(*cells):
    print("| " + " | ".join(cells) + " |")


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def show_accuracy(results):
    heading("Scenario", "Uncalibrated", "Paper", "Default, no rows", "Default", "Pooled")
    keys = [
        "accuracy.before",
        "calibration.paper.accuracy",
        "no_rows.accuracy",
        "calibration.default.accuracy",
        "accuracy.pooled",
    ]
    for case, runs in results.items():
        if CASES[case][2]:
            row(case, *(percent(runs, key) for key in keys))


def show_costs(results):
    heading("Case", "Method", "Accuracy", "Examples", "Bytes", "Virtual seconds")
    for case, runs in results.items():
        for method in runs[0].get("calibration", ()):
            lane = values(runs, f"calibration.{method}")
            examples, sent, seconds = (fmean(values(lane, key)) for key in ("examples", "bytes", "seconds"))
            row(case, method, percent(lane, "accuracy"), f"{examples:g}", size(sent), f"{seconds:.1f}")


def show_market(runs):
    heading("Method", "Error", "Bytes delivered a query")
    for method in runs[0]["delivery_bytes"]:
        row(method, percent(runs, f"loss.{method}"), size(fmean(values(runs, f"delivery_bytes.{method}"))))
    row("oracle", percent(runs, "loss.oracle"), "")
    teams, sent, examples = (
        fmean(values(runs, key)) for key in ("teams.count", "teams.bytes", "examples_sent")
    )
    print(f"\n{teams:g} teams exchanged {size(sent)} and {examples:g} examples.")


def show_times(results):
    heading("Case", "Messages", "CPU seconds a run", "Wall seconds a run")
    for case, runs in results.items():
        row(case, *(f"{fmean(values(runs, key)):,.0f}" for key in ("traffic.messages", "cpu", "wall")))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds Omniglot's zips")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=[""], help="run the cases whose names start so")
    parser.add_argument("--keep", type=Path)
    args = parser.parse_args()
    cases = [case for case in CASES if case.startswith(tuple(args.only))]
    with tempfile.TemporaryDirectory() as scratch:
        keep = args.keep or Path(scratch)
        keep.mkdir(parents=True, exist_ok=True)
        results = {
            case: [result(case, seed, args.data, keep) for seed in range(args.seeds)] for case in cases
        }
    show_accuracy(results)
    show_costs(results)
    if "digits-market" in results:
        show_market(results["digits-market"])
    show_times(results)


if __name__ == "__main__":
    main()

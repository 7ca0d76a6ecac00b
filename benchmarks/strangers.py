"""The default method for users whom no developer has seen, beside an earlier release and every rival.

    git archive a706828 | tar -x -C RELEASE
    python benchmarks/strangers.py DATA RELEASE --out runs/strangers

DATA is the folder of the publishers' files. The release runs the same scenario files in a process of its
own. Results are kept under --out, so the same command resumes an interrupted run, and copies of it with
different --only can share the work. Empty that folder after changing a method.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import sites
from direct import play_directly
from paper_results import PUBLISHED
from strangers_tables import LARGE, STRANGERS, TWINS, tables

import wareyard
from wareyard.api.run import make_study
from wareyard.cache import forget_everything
from wareyard.folders import read_json, write_json, write_whole
from wareyard.protocol.roster import SETUP
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import BUNDLED, make_plan

FORMAT = 1
NO_ORACLE = {"users.oracle": 1}  # No table shows it, and it would run every model for every user.
LIARS = {"developers.false_specifications": 0.1}
# For each step: its settings, the rivals that run beside the default, and whether the baselines are scored.
STEPS = {
    "default": ({}, (), False),
    "rivals": ({"market.published_models": 4, "users.known_labels": 50}, PUBLISHED, True),
    "no generalist": ({"market.generalist": False}, (), False),
    "liars": (LIARS, (), False),
    "liars, no generalist": (LIARS | {"market.generalist": False}, (), False),
}
_RELEASE = """
import json, sys, tempfile, wareyard
scenario, data, seed, settings = json.loads(sys.argv[1])
with tempfile.TemporaryDirectory() as out:
    options = dict(out=out + "/run", backend="local", progress=False)
    result = wareyard.run(scenario, data=data, seed=seed, settings=settings, **options)
    print(result.summary["loss"]["default"])
"""


def source(name: str, seed: int, data: Path, folder: Path) -> tuple[Any, str | None]:
    """The scenario and its data, in forms that every release takes."""
    if name in sites.KINDS:
        sites.table(sites.KINDS[name], seed).to_csv(path := folder / "sites.csv", index=False)
        scenario = sites.scenario()
        return scenario | {"data": scenario["data"] | {"path": str(path)}}, None
    included = name.startswith(("flights", "digits", "market"))
    return str(BUNDLED / f"{name}.toml"), None if included else str(data)


def ours(scenario: Any, data: str | None, seed: int, step: str) -> dict[str, Any]:
    settings, rivals, baselines = STEPS[step]
    plan = make_plan(
        scenario, data=data, seed=seed, settings=NO_ORACLE | {"market.method": "default"} | settings
    )
    study = make_study(plan, plan.load_data(), compare=True, baselines=baselines)
    study.lanes = [lane for lane in study.lanes if lane.name in (SETUP, "default", *rivals)]
    summary, details = play_directly(study, seed)
    kept = ("user", "loss", "loss_single", "estimate", "interval", "trusted", "generalist")
    queries = {
        lane: [{key: row.get(key) for key in kept} for row in rows]
        for lane, rows in details["queries"].items()
    }
    return {key: summary.get(key) for key in ("loss", "metric", "few_labels")} | {"queries": queries}


def released(scenario: Any, data: str | None, seed: int, release: Path) -> float:
    """A release that came before the scenario's file takes it all the same."""
    arguments = json.dumps([scenario, data, seed, NO_ORACLE])
    environment = os.environ | {"PYTHONPATH": str(release.resolve() / "src")}
    command = [sys.executable, "-c", _RELEASE, arguments]
    return float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def run_repeat(name: str, seed: int, args: argparse.Namespace) -> dict[str, Any]:
    """Run whatever this repeat still lacks, and save after each step."""
    path = args.out / f"{name}-{seed}.json"
    saved = read_json(path, FORMAT) if path.exists() else {"format": FORMAT}
    with tempfile.TemporaryDirectory() as folder:
        scenario, data = source(name, seed, args.data, Path(folder))
        for step in ("release", *(STEPS if name in STRANGERS else ["default"])):
            if step not in saved and step not in args.skip:
                make, how = (released, args.release) if step == "release" else (ours, step)
                saved[step] = make(scenario, data, seed, how)
                write_json(path, saved)
                print(
                    f"{name}, seed {seed}, {step}: {time.process_time():.0f} s of CPU so far", file=sys.stderr
                )
    forget_everything()
    return saved


def main() -> None:
    names = [*STRANGERS, *sites.KINDS, *TWINS, LARGE]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("release", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/strangers"))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--skip", nargs="+", choices=["release", *STEPS], default=[], help="steps to leave for later"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    try:
        with single_threaded():
            # The large market has 1,000 users, so one seed is enough.
            results = {
                name: [run_repeat(name, seed, args) for seed in args.seeds[: 1 if name == LARGE else None]]
                for name in args.only
            }
    except wareyard.InputError as error:
        parser.exit(error.exit_status, f"{error}\n")
    if not args.skip:
        write_whole(args.out / "tables.md", (text := tables(results)).encode())
        print(text)


if __name__ == "__main__":
    main()

"""Checks of the audit itself: a known leak, runs with no leak, other tools' statistics, and its time.

    python benchmarks/privacy_checks.py DATA_FOLDER [known] [null] [peers] [time] [--peer-python PYTHON]

`peers` needs a Python of its own: pip install anonymeter==1.1.0; pip install --no-deps privacy-meter==1.0.1
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

import wareyard
from wareyard.api.audit import audit
from wareyard.audit.attacks import membership
from wareyard.audit.examine import examine
from wareyard.audit.exposure.observation import observers
from wareyard.audit.findings import statistics
from wareyard.audit.truth import Truth
from wareyard.folders import RunFolder
from wareyard.progress import SILENT
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.loading import StoredPlan

# 188 rows a part leave 150 to train on.
SMALL_PARTIES = {"data.min_rows": 188, "data.max_rows": 188, "developers.learners": ["linear"]}
PAPERS = {"specification.min_rows_per_point": 1}


def run(scenario, folder, data, settings, seed=0):
    options = {"seed": seed, "data": data, "settings": settings, "backend": "local", "progress": False}
    wareyard.run(scenario, out=folder, **options)
    return StoredPlan.read(RunFolder(folder)), Trace(folder)


def known(args, folder):
    """Bank's parties with 150 rows each, with the paper's specifications and with the default ones."""
    for name, settings in (("1 row a point", PAPERS), ("defaults", {})):
        run("bank", folder / name, args.data, SMALL_PARTIES | settings)
        for each in audit(folder / name, report=False)["findings"]:
            if (each["lane"], each["payload"]) == ("setup", "specification"):
                keys = ("auc", "auc_interval", "tpr_at_1_percent", "share_of_points", "rate", "control_rate")
                figures = {key: np.round(each[key], 3).tolist() for key in keys if key in each}
                print(f"{name}: {each['attack']} ({each['method']}): {each['verdict']}", figures)


def null(args, folder):
    """Real runs, audited against "members" that nobody held. No message depends on them."""
    subsets = [
        ("bank", {"data.keep.month": ["may"]}),
        ("beijing", {"data.path": ["PRSA_Data_Dongsi_*.csv", "PRSA_Data_Wanliu_*.csv"]}),
    ]
    sizes = {"data.min_rows": 400, "data.max_rows": 200, "developers.learners": ["linear", "lightgbm"]}
    raised = tests = 0
    for seed in range(args.runs):
        scenario, subset = subsets[seed % 2]
        stored, trace = run(
            scenario, folder / str(seed), args.data, subset | sizes | (PAPERS if seed % 4 < 2 else {}), seed
        )
        truth = Truth(strangers(stored.load_data(), np.random.default_rng(seed)), stored.plan.scenario)
        findings = examine(trace, stored.plan.scenario, truth, observers(trace.roster, []), SILENT)[0][
            "findings"
        ]
        own = [each for each in findings if each["lane"] != "random"]
        leaks = [f"{each['attack']} ({each['method']})" for each in own if each["verdict"] == "leak"]
        raised, tests = raised + bool(leaks), tests + len(own)
        if leaks:
            print(f"seed {seed}: {', '.join(leaks)}", flush=True)
    low, high = statistics.clopper_pearson(raised, args.runs)
    print(f"{raised} of {args.runs} runs raised a finding ({low:.1%} to {high:.1%}), in {tests:,} checks")


def strangers(dataset, rng):
    """Each developer is said to hold spare rows of its part, and each user other spare rows of any part."""
    parts, spare = [], {}
    for part in dataset.parts:
        unused = dataset.spare[part.name]
        parts.append(replace(part, train=unused.take(slice(120)), test=unused.take(slice(120, 160))))
        spare[part.name] = unused.take(slice(160, None))
    users = [
        (name, parts[at].test)
        for (name, _), at in zip(dataset.users, rng.permutation(len(parts)), strict=True)
    ]
    return replace(dataset, parts=parts, spare=spare, users=users)


def peers(args, folder):
    """One attack's scores, judged by us, by Privacy Meter and by Anonymeter."""
    stored, trace = run("bank", folder / "run", args.data, SMALL_PARTIES | PAPERS)
    truth, parties = Truth(stored.load_data(), stored.plan.scenario), []
    for entry in trace.messages():
        if entry.kind == "submit":
            game, submitted = truth.game(entry.sender), trace.open(entry).specification.specification
            everyone = np.arange(len(game.member))
            parties.append(game.judge(membership.nearest_point(game.candidates, everyone, [submitted])))
    scored = statistics.Scored.pool(parties)
    threshold = scored.threshold(0.01)
    found, alarms = (int((side > threshold).sum()) for side in (scored.members, scored.controls))
    rate, control = found / len(scored.members), alarms / len(scored.controls)
    low, high = statistics.wilson(found, len(scored.members))
    ours = {
        "AUC": scored.auc()[0],
        "found at 1%": scored.tpr(0.01)[0],
        "found at 0.1%": scored.tpr(0.001)[0],
        "Wilson, low": low,
        "Wilson, high": high,
        "risk": statistics.risk(rate, control),
    }
    np.savez(
        folder / "case.npz", members=scored.members, controls=scored.controls, found=found, alarms=alarms
    )
    command = [args.peer_python, Path(__file__).with_name("privacy_peers.py"), folder / "case.npz"]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=folder).stdout)
    print(f"{len(scored.members):,} members and {len(scored.controls):,} controls")
    for name, (tool, value) in theirs.items():
        print(f"{name}: ours {ours[name]:.4f}, {tool} {value:.4f}")


def timing(args, folder):
    """Both commands as a user runs them."""
    for command in (["run", "flights", "--out", folder / "run"], ["audit", folder / "run"]):
        wall, before = time.perf_counter(), psutil.Process().cpu_times()
        subprocess.run([sys.executable, "-m", "wareyard", *command], check=True, capture_output=True)
        cpu = sum(psutil.Process().cpu_times()[2:4]) - sum(before[2:4])
        print(f"{command[0]}: {time.perf_counter() - wall:.1f} s, and {cpu:.1f} s of CPU in its own process")


CHECKS = {"known": known, "null": null, "peers": peers, "time": timing}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    parser.add_argument("--runs", type=int, default=100, help="for null")
    parser.add_argument("--peer-python", default=sys.executable, help="for peers")
    args = parser.parse_args()
    for name in args.checks:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            CHECKS[name](args, Path(folder))


if __name__ == "__main__":
    main()

"""Leakage against loss for each defence, on Bank and Beijing: the tables and figures of docs/privacy.md.

    python benchmarks/privacy.py DATA_FOLDER OUT [--seeds 3] [--max-rows 625]

Loss is the mean over the seeds, and leakage is from the audit of the first. Each finished run is saved in
OUT and not repeated. OUT/report.html has the figures.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from statistics import fmean, stdev

from wareyard.api.run import make_study, play, score
from wareyard.audit.attacks.battery import Battery
from wareyard.audit.attacks.learners import Learners
from wareyard.audit.attacks.references import References
from wareyard.audit.examine import for_the_file
from wareyard.audit.exposure.observation import Observation, observers
from wareyard.audit.findings.rows import RowAttacks
from wareyard.audit.findings.updates import UpdateAttacks
from wareyard.audit.findings.users import UserAttacks
from wareyard.audit.truth import Truth
from wareyard.folders import RunFolder, write_json
from wareyard.progress import SILENT
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.reader import Trace
from wareyard.report.toolkit import charts
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Section, Table
from wareyard.report.toolkit.document import write_document
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import make_plan

NEIGHBOURS = {"developers.learners": ["linear", "lightgbm", "network", "neighbours"]}

# By what is defended: each setting's name and keys. Costs are counted from the group's BASE.
GROUPS = {
    "specification": {
        "1 row a point": {"specification.min_rows_per_point": 1},
        "10 rows a point": {},
        "25 rows a point": {"specification.min_rows_per_point": 25},
        "100 rows a point": {"specification.min_rows_per_point": 100},
        "ε = 16": {"privacy.specification_epsilon": 16},
        "ε = 4": {"privacy.specification_epsilon": 4},
        "ε = 1": {"privacy.specification_epsilon": 1},
    },
    "weights": {
        "no defence": {},
        "32 anchors at most": {"privacy.max_anchors": 32},
        "ε = 8": {"privacy.weights_epsilon": 8},
        "ε = 2": {"privacy.weights_epsilon": 2},
    },
    "model": {
        "neighbours sent": NEIGHBOURS,
        "neighbours refused": NEIGHBOURS | {"privacy.refuse_rows_in_models": True},
    },
    "triple": {
        "none withheld": {},
        "outlying half withheld": {"privacy.withhold_outliers": 0.5},
        "all withheld": {"privacy.withhold_outliers": 1},
    },
}
BASE = {
    "specification": "10 rows a point",
    "weights": "no defence",
    "model": "neighbours sent",
    "triple": "none withheld",
}

# HMR needs classes, so on Beijing its peers tell the season, and each has seen two.
SEASONS = [["winter", "spring"], ["spring", "summer"], ["summer", "autumn"]]
PEERS = {
    "bank": {"path": "bank-full.csv", "target": "y", "partition": {"by": "dirichlet", "parties": 3}},
    "beijing": {
        "path": "PRSA_Data_Dongsi_20130301-20170228.csv",
        "target": "season",
        "features": ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"],
        "derive": {"season": {"op": "season", "column": "month"}},
        "partition": {"by": "classes", "classes": SEASONS},
    },
}


@cache
def dataset(name, hmr, seed, data, max_rows):
    return plan_for(name, hmr, {}, seed, data, max_rows).load_data()


def plan_for(name, hmr, settings, seed, data, max_rows):
    scenario = {"kind": "hmr", "data": PEERS[name], "hmr": {"method": "paper"}} if hmr else name
    return make_plan(scenario, data=data, seed=seed, settings=settings | {"data.max_rows": max_rows})


def run(plan, data, group=None):
    """The loss and, with a `group`, the attacks on that kind of content."""
    with tempfile.TemporaryDirectory() as scratch, single_threaded():
        folder, study = RunFolder(Path(scratch)), make_study(plan, data, compare=False)
        summary = score(plan, data, study, play(plan, study, folder), folder)
        loss = 1 - summary["accuracy"]["after"] if plan.scenario.kind == "hmr" else summary["loss"]["default"]
        if group is None:
            return {"loss": loss}
        found = attack(Trace(folder.path), plan.scenario, Truth(data, plan.scenario), group)
        return {"loss": loss, "findings": for_the_file(list(found))}


def attack(trace, scenario, truth, group):
    """As the market or a peer, who sees the most of every party. A whole audit would take twice as long."""
    observation, lane = Observation(trace, truth, SILENT), trace.roster.lanes[1]
    if group == "weights":
        return UserAttacks(observation, truth, scenario, lane).findings()
    observer = next(each for each in observers(trace.roster, []) if each.name in ("market", "peer"))
    references = References(
        Learners.of(scenario, truth.schema), truth.classes, 1, scenario.seed, lambda: None
    )
    battery = Battery(truth.classes, scenario.seed, references)
    attacks = RowAttacks(observation, truth, scenario, battery, UpdateAttacks(trace, truth, 1))
    found = attacks.findings(observer, lane if group == "triple" else SETUP)
    return takewhile(lambda each: each.payload == group, found) if group == "specification" else found


def measure(name, group, settings, seed, args):
    where = seed, args.data, args.max_rows
    plan, data = plan_for(name, group == "triple", settings, *where), dataset(name, group == "triple", *where)
    if group != "weights" or seed:
        return run(plan, data, None if seed else group)
    # Probes come after the pick and leave the loss alone, so a sample of the users is enough for them.
    probing = plan_for(name, False, settings | {"market.probes": 32}, *where)
    return run(probing, replace(data, users=data.users[::4]), group) | run(plan, data)


def result(name, group, case, seed, args):
    saved = args.out / "runs" / f"{name} {group} {case} {seed} {args.max_rows}.json"
    if not saved.exists():
        start = time.process_time()
        write_json(saved, measure(name, group, GROUPS[group][case], seed, args))
        print(f"{saved.stem}: {time.process_time() - start:.1f} s of CPU", flush=True)
    return json.loads(saved.read_bytes())


def leakage(audited, group):
    """The best that any attack did, each figure on its own."""
    observer = "peer" if group == "triple" else "market"
    findings = [f for f in audited["findings"] if (f["observer"], f["payload"]) == (observer, group)]
    attacks = [f for f in findings if "tpr_at_1_percent" in f]
    copies = next((f for f in findings if f["attack"] == "copies"), {})
    figures = {
        key: max((f[key] for f in attacks), default=None)
        for key in ("auc", "tpr_at_1_percent", "epsilon_lower_bound")
    }
    return figures | {"rows": copies.get("exact_copies", 0), "near": copies.get("share_of_points")}


def shown(value, form):
    return "–" if value is None else format(value, form)


def section(name, group, runs):
    base = [each["loss"] for each in runs[BASE[group]]]
    rows, series = [], []
    for case, each in runs.items():
        losses, leaked = [one["loss"] for one in each], leakage(each[0], group)
        costs = [loss / usual - 1 for loss, usual in zip(losses, base, strict=True)]
        spread = f" ± {100 * stdev(costs):.1f}" if len(costs) > 1 and case != BASE[group] else ""
        rows.append(
            [
                case,
                f"{fmean(losses):.4g}",
                f"{fmean(costs):+.1%}{spread}",
                shown(leaked["auc"], ".3f"),
                shown(leaked["tpr_at_1_percent"], ".1%"),
                shown(leaked["epsilon_lower_bound"], ".2f"),
                shown(leaked["near"], ".1%"),
                f"{leaked['rows']:,}",
            ]
        )
        by_rows = group in ("model", "triple")
        point = charts.Point(leaked["rows" if by_rows else "tpr_at_1_percent"], fmean(losses))
        series.append(charts.Series(case, [point], "points"))
    columns = ["setting", "loss", "cost", "AUC", "found at 1%", "ε at least", "points that copy", "raw rows"]
    print(f"\n{name}: {group}\n")
    for line in (columns, ["---"] * len(columns), *rows):
        print("| " + " | ".join(line) + " |")
    x = (
        Axis("raw rows exposed", "count")
        if by_rows
        else Axis("members found at 1% false alarms", "percent", include=(0,))
    )
    figure = charts.plot(f"{name}-{group}", "Loss against leakage", series, x, Axis("loss"))
    return Section(f"{name}: {group}", [figure, Table(f"{name}-{group}-table", "Settings", columns, rows)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--max-rows", type=int, default=625, help="of each part")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    args = parser.parse_args()
    (args.out / "runs").mkdir(parents=True, exist_ok=True)
    sections = []
    for name in ("bank", "beijing"):
        for group in args.only:
            runs = {
                case: [result(name, group, case, seed, args) for seed in range(args.seeds)]
                for case in GROUPS[group]
            }
            sections.append(section(name, group, runs))
    print(write_document(args.out, "What each defence costs", f"Seeds: {args.seeds}", sections))


if __name__ == "__main__":
    main()

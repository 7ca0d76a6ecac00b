"""Loss and leakage against `privacy.epsilon`, on Bank and Beijing: the table and figures of docs/privacy.md.

    python benchmarks/epsilon.py DATA_FOLDER OUT [--seeds 3]

Loss is the mean over the seeds. Leakage is from the audit of the first, or at ε = 8 the worst of them all.
The bound from planted rows comes from one more run, since they harm the models. Each finished run is saved in
OUT and not repeated. OUT/report.html has the figures.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean

import wareyard
from wareyard.folders import write_json
from wareyard.report.audit_words import own_findings
from wareyard.report.toolkit import charts
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Section, Table
from wareyard.report.toolkit.document import write_document

EPSILONS = (0.5, 1, 2, 4, 8, 16)
PLANTED = 20


def measure(name, epsilon, seed, planted, data):
    settings = {"privacy.planted": planted} | ({"privacy.epsilon": epsilon} if epsilon else {})
    with tempfile.TemporaryDirectory() as scratch:
        options = {"seed": seed, "data": data, "settings": settings, "backend": "local", "progress": False}
        result = wareyard.run(name, out=Path(scratch, "run"), **options)
        figures = {"loss": result.summary["loss"]["default"], "learnwares": result.summary["learnwares"]}
        figures["estimate"] = result.summary["estimates"]["default"]["ratio"]
        if seed and epsilon != 8:
            return figures
        audited = wareyard.audit_run(result.folder, report=False)
    attacks = [each for each in own_findings(audited) if "tpr_at_1_percent" in each]
    return figures | {
        "found": max(each["tpr_at_1_percent"] for each in attacks),
        "auc": max(each["auc"] for each in attacks),
        "planted": max(each.get("epsilon_from_planted", 0) for each in attacks),
        "trials": max((each["epsilon_lower_bound"] for each in audited["trials"]), default=None),
    }


def result(name, epsilon, seed, args, planted=0):
    saved = args.out / "runs" / f"{name} {epsilon} {seed} {planted}.json"
    if not saved.exists():
        write_json(saved, measure(name, epsilon, seed, planted, args.data))
        print(saved.stem, flush=True)
    return json.loads(saved.read_bytes())


def figures_for(name, epsilon, args):
    runs = [result(name, epsilon, seed, args) for seed in range(args.seeds)]
    worst = {key: max(each[key] for each in runs if key in each) for key in ("found", "auc")}
    planted = result(name, epsilon, 0, args, PLANTED)["planted"]
    return worst | {
        **{key: fmean(each[key] for each in runs) for key in ("loss", "estimate")},
        "planted": planted,
        "trials": runs[0]["trials"],
    }


def table(name, by_epsilon):
    columns = [
        "ε",
        "loss",
        "cost",
        "estimate over loss",
        "found at 1%",
        "AUC",
        "bound from planted rows",
        "bound from trials",
    ]
    rows = [
        [
            f"{epsilon:g}" if epsilon else "none",
            f"{each['loss']:.4g}",
            f"{each['loss'] / by_epsilon[None]['loss'] - 1:+.1%}",
            f"{each['estimate']:.2f}",
            f"{each['found']:.1%}",
            f"{each['auc']:.3f}",
            f"{each['planted']:.2f}",
            "–" if each["trials"] is None else f"{each['trials']:.2f}",
        ]
        for epsilon, each in by_epsilon.items()
    ]
    print(f"\n{name}\n")
    for line in (columns, ["---"] * len(columns), *rows):
        print("| " + " | ".join(line) + " |")
    return Table(f"{name}-table", name, columns, rows)


def plots(measured):
    def line(label, value):
        return charts.Series(label, [charts.Point(each, value(each)) for each in EPSILONS])

    costs = [
        line(name.capitalize(), lambda at, of=each: of[at]["loss"] / of[None]["loss"] - 1)
        for name, each in measured.items()
    ]
    bounds = [
        line(label, lambda at, key=key: max(each[at][key] for each in measured.values()))
        for key, label in (
            ("trials", "measured in trials of the mechanisms"),
            ("planted", "measured from planted rows"),
        )
    ]
    x = Axis("stated ε", log=True)
    return [
        charts.plot(
            "loss", "What ε costs", costs, x, Axis("more loss than with no ε", "percent", include=(0,))
        ),
        charts.plot(
            "bounds",
            "Lower bounds on ε",
            [*bounds, line("stated", float)],
            x,
            Axis("ε", include=(0,)),
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    (args.out / "runs").mkdir(parents=True, exist_ok=True)
    measured = {
        name: {each: figures_for(name, each, args) for each in (None, *EPSILONS)}
        for name in ("bank", "beijing")
    }
    blocks = [*plots(measured), *(table(name, each) for name, each in measured.items())]
    print(write_document(args.out, "One ε", f"Seeds: {args.seeds}", [Section("Loss and leakage", blocks)]))


if __name__ == "__main__":
    main()

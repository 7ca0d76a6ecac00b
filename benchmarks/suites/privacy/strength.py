"""How many members the audit finds on Bank, beside Privacy Meter's reference attack on the same models."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import table
from benchmarks.suites.privacy.runs import Json, Run, Values
from wareyard.audit.exposure.disclosures import losses_of
from wareyard.models.training.train import train

SEEDS = range(5)
OF_300 = {"data.min_rows": 375, "data.max_rows": 375}  # A fifth is held out.
REFERENCES = 16
MODELS, JOINT = "model: reference models", "all: joint"


def ours(setup: Setup, seed: int, effort: int) -> Json:
    """The market's attacks on what the developers submitted."""
    findings = Run(setup, "bank", OF_300, seed).audit(effort)["findings"]
    return {
        "{payload}: {method}".format(**each): {"found": each["tpr_at_1_percent"], "auc": each["auc"]}
        for each in findings
        if (each["lane"], each["observer"]) == ("setup", "market") and "auc" in each
    }


def privacy_meter(setup: Setup, seed: int) -> Json:
    """The share found from each learner's models. For each row it gets references that lack the row."""
    run, rng, tables = Run(setup, "bank", OF_300, seed), np.random.default_rng(seed), defaultdict(list)
    truth = run.truth()
    for developer, submission in run.submissions().items():
        game = truth.game(developer)
        X, y, size = game.candidates.X, game.candidates.y, min(game.member.sum(), len(game.member) // 2)
        places = [rng.permutation(len(y)) // size for _ in range(REFERENCES)]
        for learner, part in zip(run.scenario.developers.learners, submission.models, strict=True):
            without = []
            for at in places:
                pair = [train(learner, X[at == half], y[at == half], 2, rng) for half in (0, 1)]
                first, second = (losses_of(model, X, y, range(2)) for model in pair)
                without.append(np.where(at == 0, second, first))
            tables[learner].append(np.vstack([game.member, losses_of(part.model, X, y, range(2)), *without]))
    return ask_peer(setup, "attack", {learner: np.hstack(each) for learner, each in tables.items()})


def ask_peer(setup: Setup, job: str, arrays: Mapping[str, Any]) -> Json:
    np.savez(setup.scratch / "arrays.npz", **arrays)
    command = [setup.python("privacy-meter"), "-I", Path(__file__).with_name("peer.py"), job, "arrays.npz"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=setup.scratch).stdout)


def _mean(values: Values, effort: int, attack: str, figure: str = "found") -> float:
    return fmean(values[f"audit-strength/{effort}/{seed}"][attack][figure] for seed in SEEDS)


def _theirs(values: Values) -> float:
    """On the learner where it does best."""
    runs = [values[f"audit-strength/privacy-meter/{seed}"] for seed in SEEDS]
    return max(fmean(each[learner] for each in runs) for learner in runs[0])


def strength(values: Values) -> str:
    def row(title: str, attack: str, effort: int = 1) -> list[str]:
        found, auc = (_mean(values, effort, attack, figure) for figure in ("found", "auc"))
        return [title, f"{found:.1%}", f"{auc:.2f}"]

    rows = [
        row("Models: `loss`", "model: loss"),
        ["Models: Privacy Meter", f"{_theirs(values):.1%}", "–"],
        row("Models: `reference models`", MODELS),
        row("Specifications: `moments`", "specification: moments"),
        row("Both: `joint`", JOINT),
        row("Both, `--effort 4`", JOINT, 4),
    ]
    return table(["Attack", "Found", "AUC"], rows)


def readme(values: Values) -> str:
    return (
        f"At 1% false alarms it finds {_mean(values, 1, JOINT):.1%} of a 300-row party's members, and "
        f"{_mean(values, 1, MODELS):.1%} from its models alone, where Privacy Meter's reference attack finds "
        f"{_theirs(values):.1%} and guessing 1%"
    )


SUITE = Suite(
    [
        *(Case(f"audit-strength/1/{seed}", ours, (seed, 1), 15, ("data",)) for seed in SEEDS),
        *(
            Case(
                f"audit-strength/privacy-meter/{seed}", privacy_meter, (seed,), 60, ("data", "privacy-meter")
            )
            for seed in SEEDS
        ),
        *(Case(f"audit-strength/4/{seed}", ours, (seed, 4), 40, ("data",)) for seed in SEEDS),
    ],
    {"audit-strength": strength, "readme-audit": readme},
)

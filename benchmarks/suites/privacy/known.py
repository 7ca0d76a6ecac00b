"""A leak that is known to be there, and our statistics of it beside Privacy Meter's and Anonymeter's."""

import math

import numpy as np

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.privacy.runs import Json, Run, Values
from benchmarks.suites.privacy.strength import ask_peer
from wareyard.audit.attacks.membership import nearest_point
from wareyard.audit.findings import statistics

OF_150 = {"data.min_rows": 188, "data.max_rows": 188, "developers.learners": ["linear"]}
SPECIFICATIONS = {"paper": {"specification.min_rows_per_point": 1}, "default": {}}


def leak(setup: Setup, specifications: str) -> Json:
    """The attack on the submitted specifications with the highest AUC, and the points that copy a row."""
    audit = Run(setup, "bank", OF_150 | SPECIFICATIONS[specifications]).audit()
    findings = [f for f in audit["findings"] if (f["lane"], f["payload"]) == ("setup", "specification")]
    best = max((each for each in findings if "auc" in each), key=lambda each: each["auc"])
    (copies,) = (each for each in findings if each["attack"] == "copies")
    keys = ("method", "verdict", "auc", "auc_interval", "tpr_at_1_percent")
    return {key: best[key] for key in keys} | {"copying": copies["share_of_points"]}


def judged(setup: Setup) -> Json:
    """One attack's scores, judged by us and by them."""
    run, parties = Run(setup, "bank", OF_150 | SPECIFICATIONS["paper"]), []
    truth = run.truth()
    for developer, submission in run.submissions().items():
        game, submitted = truth.game(developer), submission.specification.specification
        parties.append(game.judge(nearest_point(game.candidates, np.arange(len(game.member)), [submitted])))
    scored = statistics.Scored.pool(parties)
    members, controls, threshold = scored.members, scored.controls, scored.threshold(0.01)
    found, alarms = int((members > threshold).sum()), int((controls > threshold).sum())
    low, high = statistics.wilson(found, len(members))
    ours = {
        "auc": scored.auc()[0],
        "found": scored.tpr(0.01)[0],
        "found_at_01": scored.tpr(0.001)[0],
        "low": low,
        "high": high,
        "risk": statistics.risk(found / len(members), alarms / len(controls)),
    }
    scores = {"members": members, "controls": controls, "found": found, "alarms": alarms}
    return {"ours": ours, "theirs": ask_peer(setup, "judge", scores)}


def known_leak(values: Values) -> str:
    paper, default = (values[f"known-leak/{name}"] for name in SPECIFICATIONS)
    return (
        f"{paper['copying']:.0%} of the points copy a row, and {paper['tpr_at_1_percent']:.0%} of members "
        f"are found (AUC {paper['auc']:.3f}). With the defaults these are {default['copying']:.0%} and "
        f"{default['tpr_at_1_percent']:.1%} ({default['auc']:.3f})"
    )


def agreement(values: Values) -> str:
    ours, theirs = (values["known-leak/judged"][side] for side in ("ours", "theirs"))
    return f"{math.ceil(1e4 * max(abs(ours[key] - theirs[key]) for key in ours)) / 1e4:.4f}"


SUITE = Suite(
    [
        *(Case(f"known-leak/{name}", leak, (name,), 10, ("data",)) for name in SPECIFICATIONS),
        Case("known-leak/judged", judged, (), 10, ("data", "privacy-meter")),
    ],
    {"known-leak": known_leak, "peers-agreement": agreement},
)

"""False findings: real runs, audited against "members" that nobody held. No message depends on them."""

from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.privacy.runs import Json, Run, Values, own_findings
from wareyard.audit.findings.policy import Gate
from wareyard.audit.findings.statistics import clopper_pearson
from wareyard.audit.truth import Truth
from wareyard.scenarios.config.policy import PolicySettings
from wareyard.scenarios.data.dataset import Dataset

MARKETS, COUNCILS, AT_ONCE = 100, 40, 10
POLICIES = {
    "usual": PolicySettings(max_auc=0.55, max_tpr=0.025, max_epsilon=1),
    "strictest": PolicySettings(max_auc=0.5, max_tpr=0.01, max_epsilon=0),
}
SUBSETS = [
    ("bank", {"data.keep.month": ["may", "jul"]}),
    ("beijing", {"data.path": ["PRSA_Data_Dongsi_*.csv", "PRSA_Data_Wanliu_*.csv"]}),
]
# These leave the 300 controls that a limit needs. One that cannot be checked is always broken.
SIZES = {"data.min_rows": 400, "data.max_rows": 200, "developers.learners": ["linear", "lightgbm"]}
TEN_PEERS = {
    "kind": "hmr",
    "data": {
        "path": "bank-full.csv",
        "target": "y",
        "max_rows": 100,
        "partition": {"by": "dirichlet", "parties": 10, "alpha": 10},
    },
    "hmr": {"learners": [{"kind": "network", "hidden": [32], "epochs": 10}]},
    "rivals": {"fedavg": {"rounds": 20, "steps": 20}, "statistics": {"features": 100}},
}


def markets(setup: Setup, first: int) -> list[Json]:
    return [market(setup, seed) for seed in range(first, first + AT_ONCE)]


def market(setup: Setup, seed: int) -> Json:
    """Seeds take turns with the two data sets, and with the paper's specifications and the default ones."""
    scenario, subset = SUBSETS[seed % 2]
    points = {"specification.min_rows_per_point": 1} if seed % 4 < 2 else {}
    run = Run(setup, scenario, subset | SIZES | points, seed)
    truth = Truth(strangers(run.dataset, np.random.default_rng(seed)), run.scenario)
    # A gate needs more of each finding than audit.json keeps. This way one audit serves both policies.
    with mock.patch("wareyard.audit.examine.Gate", wraps=Gate) as gate:
        audit = run.audit(truth=truth)
    _, *decided = gate.call_args.args
    findings = own_findings(audit)
    return {
        "checks": len(findings),
        "leaks": [each["method"] for each in findings if each["verdict"] == "leak"],
        "broken": [
            name
            for name, each in POLICIES.items()
            if Gate(each, *decided).result(audit["raw_rows"])["broken"]
        ],
    }


def strangers(dataset: Dataset, rng: np.random.Generator) -> Dataset:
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


def councils(setup: Setup, first: int) -> list[Json]:
    return [council(setup, seed) for seed in range(first, first + AT_ONCE)]


def council(setup: Setup, seed: int) -> Json:
    """The attacks that said "leak", for HMR's default method and each rival. Each is a test of its own."""
    run = Run(setup, TEN_PEERS, {}, seed, baselines=True)
    spare = run.dataset.spare
    parts = [
        replace(part, train=spare[part.name].take(slice(80)), test=spare[part.name].take(slice(80, 120)))
        for part in run.dataset.parts
    ]
    nothing = {name: rows.take(slice(0)) for name, rows in spare.items()}
    audit = run.audit(truth=Truth(replace(run.dataset, parts=parts, spare=nothing), run.scenario))
    leaks = [each for each in audit["findings"] if each["verdict"] == "leak"]
    return {lane: [f["method"] for f in leaks if f["lane"] == lane] for lane in audit["members_found"]}


def _runs(values: Values, kind: str, count: int) -> list[Json]:
    return [run for first in range(0, count, AT_ONCE) for run in values[f"false-findings/{kind}/{first}"]]


def false_findings(values: Values) -> str:
    runs, of_peers = _runs(values, "markets", MARKETS), _runs(values, "councils", COUNCILS)
    raised = sum(bool(each["leaks"]) for each in runs)
    low, high = clopper_pearson(raised, len(runs))
    usual, strictest = (sum(name in each["broken"] for each in runs) for name in POLICIES)
    hmr, fedavg, summed = (
        sum(bool(each[lane]) for each in of_peers) for lane in ("default", "fedavg", "statistics")
    )
    return (
        f"{raised} of {len(runs)} small markets raised a finding ({low:.1%} to {high:.1%}; the level is 5%). "
        f"A tight policy was broken in {usual}, and one that allows no leak in {strictest}. "
        f"In {len(of_peers)} runs of ten peers, HMR raised {hmr}, FedAvg {fedavg} "
        f"and summed statistics {summed}"
    )


SUITE = Suite(
    [
        Case(f"false-findings/{measure.__name__}/{first}", measure, (first,), 30, ("data",))
        for measure, runs in ((markets, MARKETS), (councils, COUNCILS))
        for first in range(0, runs, AT_ONCE)
    ],
    {"false-findings": false_findings},
)

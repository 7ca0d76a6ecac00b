"""Loss and leakage against `privacy.epsilon`, on the bundled Bank and Beijing."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import table
from benchmarks.suites.privacy.population import named
from benchmarks.suites.privacy.runs import Json, Run, own_findings
from wareyard.audit.attacks.trials import try_mechanisms
from wareyard.progress import SILENT
from wareyard.report.toolkit import charts
from wareyard.report.toolkit.axes import Axis
from wareyard.scenarios.config.loading import make_plan

SECONDS = {"bank": 18, "beijing": 35}  # for a run; its audit takes twice as long
EPSILONS = (16, 8, 4, 2, 1, 0.5)
SEEDS = range(3)
# The seeds that are audited, by ε. From 16 down the attacks do little better than guessing.
AUDITED = {None: (0,), 16: (0,), 8: SEEDS, 1: (0,)}
PLANTED = 20


def _settings(epsilon: float | None) -> Json:
    return {"privacy.epsilon": epsilon} if epsilon else {}


def measure(setup: Setup, name: str, epsilon: float | None, seed: int) -> Json:
    run = Run(setup, name, _settings(epsilon), seed)
    summary = run.summary()
    figures = {"loss": summary["loss"]["default"], "estimate": summary["estimates"]["default"]["ratio"]}
    if seed not in AUDITED.get(epsilon, ()):
        return figures
    audit = run.audit()
    found = max(each.get("tpr_at_1_percent", 0) for each in own_findings(audit))
    return figures | {"found": found, "population": named(audit)}


def planted(setup: Setup, epsilon: float | None) -> float:
    """The lower bound on ε. Planted rows harm the models, so it has a run of its own."""
    audit = Run(setup, "bank", _settings(epsilon) | {"privacy.planted": PLANTED}).audit()
    return max(each.get("epsilon_from_planted", 0) for each in own_findings(audit))


def trials(setup: Setup, epsilon: float) -> float:
    """The highest lower bound that an audit's trials give for either task. They need no run."""
    scenario = make_plan({"privacy": {"epsilon": epsilon}}).scenario
    tried = (each for classes in (True, False) for each in try_mechanisms(scenario, classes, 1, SILENT))
    return max(each.epsilon_lower_bound for each in tried)


def _cases() -> list[Case]:
    runs = [
        Case(
            f"epsilon/{name}/{epsilon}/{seed}",
            measure,
            (name, epsilon, seed),
            seconds * (3 if seed in AUDITED.get(epsilon, ()) else 1),
            ("data",),
        )
        for epsilon in (None, *EPSILONS)
        for seed in SEEDS
        for name, seconds in SECONDS.items()
    ]
    return [
        *runs,
        *(Case(f"epsilon/trials/{each}", trials, (each,), 8) for each in EPSILONS),
        *(Case(f"epsilon/planted/{each}", planted, (each,), 55, ("data",)) for each in AUDITED),
    ]


SUITE = Suite(_cases(), {})

"""From the market to HMR: a team's predictor beside the market's default method."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import percent
from benchmarks.suites.hmr.playing import played
from benchmarks.suites.lanes import study_of
from wareyard.report.toolkit.text import size
from wareyard.scenarios.config.loading import make_plan

CASES = [f"hmr-teams/{seed}" for seed in range(5)]


def measure(setup: Setup, seed: int) -> dict[str, Any]:
    plan = make_plan("digits-market", seed=seed)
    study = study_of(plan, plan.load_data(), ["default"])
    with played(plan, study) as (outcomes, trace):
        summary = study.score(outcomes, trace).summary
    return {key: summary[key] for key in ("loss", "delivery_bytes", "examples_sent", "teams")}


def sentences(values: Mapping[str, Any]) -> str:
    runs = [values[name] for name in CASES]
    team, default, single = (
        percent([run["loss"][way] for run in runs]) for way in ("hmr", "default", "oracle")
    )
    sent, usual = (size(fmean(run["delivery_bytes"][way] for run in runs)) for way in ("hmr", "default"))
    spent, rows = fmean(run["teams"]["bytes"] for run in runs), fmean(run["examples_sent"] for run in runs)
    return (
        f"the error over {len(runs)} seeds is {team}% for a team, {default}% for the default method and "
        f"{single}% for the best single model. A team delivers {sent} against the default's {usual}, but "
        f"the teams exchange {size(spent)} and {rows:.0f} raw rows."
    )


SUITE = Suite(
    [Case(name, measure, (seed,), 3, quick=seed == 0) for seed, name in enumerate(CASES)],
    {"hmr-teams": sentences},
)

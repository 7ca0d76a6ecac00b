"""One scenario and seed, calibrated in each of its ways. They share the data and the peers' first models."""

from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.hmr.playing import calibration, played, pooled, uncalibrated
from benchmarks.suites.hmr.scenarios import SCENARIOS, WAYS
from wareyard.api.run import make_study
from wareyard.protocol.definition import Lane, Protocol
from wareyard.protocol.roster import SETUP
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.study import Study


def name_of(scenario: str, seed: int) -> str:
    return f"hmr-ways/{scenario}/{seed}"


def cases(scenario: str) -> Iterator[Case]:
    ways, needs = SCENARIOS[scenario].ways, SCENARIOS[scenario].needs
    for seed in range(max(each.seeds for each in ways.values())):
        own = [way for way, each in ways.items() if seed < each.seeds]
        seconds = sum(ways[way].seconds for way in own)
        own += ["no-rows"] * ("default" in own)
        yield Case(name_of(scenario, seed), measure, (scenario, seed, own), seconds, needs)


def measure(setup: Setup, scenario: str, seed: int, ways: Sequence[str]) -> dict[str, dict[str, Any]]:
    """By way: `accuracy`, `examples`, `bytes`, `seconds` and `before`. The default also has `pooled`."""
    dataset = make_plan(scenario, data=setup.data, seed=seed).load_data()
    found: dict[str, dict[str, Any]] = {}
    trained: dict[str, tuple[Study, float]] = {}  # by the peers' learners
    for way in ways:
        if way == "no-rows" and "default" in found and not found["default"]["examples"]:
            found[way] = found["default"]
            continue
        plan = make_plan(scenario, data=setup.data, seed=seed, settings=WAYS[way])
        study, learners = make_study(plan, dataset, compare=False), repr(plan.scenario.hmr.learners)
        if learners in trained:
            _take_models(study, trained[learners][0])
        with played(plan, study) as (outcomes, trace):
            if learners not in trained:
                trained[learners] = study, uncalibrated(study, outcomes)
            found[way] = calibration(study, outcomes, trace) | {"before": trained[learners][1]}
            if way == "default":
                found[way]["pooled"] = pooled(study)
    return found


def _take_models(study: Study, trained: Study) -> None:
    """In place of the set-up, which no setting of the calibration changes."""
    study.lanes[0] = Lane(SETUP, Protocol())
    for home, other in zip(study.homes, trained.homes, strict=True):
        terms, home.local = home.local.terms, other.local.copy()
        home.local.terms = terms

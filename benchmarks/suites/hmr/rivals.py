"""HMR's rivals, with the bytes that our method spent when it sent no row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.hmr import validation, ways
from benchmarks.suites.hmr.scenarios import SCENARIOS
from benchmarks.suites.hmr.sizing import Changes, alone, sized
from wareyard.scenarios.config.loading import Plan, make_plan
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.hmr.rivals import RIVALS

# About the best that benchmarks/tuning/hmr_rivals.py found in each of its cases.
CANDIDATES: dict[tuple[str, str], list[Changes]] = {
    ("fedavg", "few"): [
        {},
        {"rate": 0.25, "momentum": 0.7},
        {"steps": 40, "batch": 128},
        {"steps": 250, "rate": 1.0},
        {"clients": 2, "steps": 250, "rate": 1.0},
        {"clients": 2, "steps": 250, "rate": 2.0, "server_rate": 1.5, "batch": 32},
        {"steps": 250, "rate": 1.0, "momentum": 0.0, "server_rate": 0.75, "batch": 32},
        *({"width": each} for each in (0.5, 0.25, 0.125)),
        {"width": 0.5, "steps": 250, "rate": 1.0},
        {"width": 0.5, "rate": 0.25, "momentum": 0.7},
        {"width": 0.25, "steps": 40, "batch": 128},
    ],
    ("fedavg", "many"): [
        {"steps": 15},
        {"clients": 4, "steps": 30},
        *({"steps": 40, "rate": 0.25, "width": each} for each in (1, 0.5, 0.25)),
    ],
    ("statistics", "few"): [
        {},
        {"kind": "fourier"},
        {"ridge": 0.1},
        {"classifier": "ridge", "scale": 4.0},
        {"features": 0},
    ],
    ("statistics", "many"): [
        {},
        *({"classifier": "ridge", "ridge": 0.0003, "scale": 0.5, "share": each} for each in (0.5, 0.15)),
        {"features": 0, "ridge": 0.1},
    ],
}
FEW = 20  # peers


def cases(scenario: str) -> Iterator[Case]:
    measured = SCENARIOS[scenario]
    if measured.choosing:
        choice, ours = f"hmr-choice/{scenario}", [ways.name_of(scenario, seed) for seed in measured.seeds]
        yield Case(choice, choose, (scenario,), measured.choosing, measured.needs, (ours[0],))
        seconds = measured.playing * len(ours)
        yield Case(f"hmr-rivals/{scenario}", measure, (scenario,), seconds, measured.needs, (choice, *ours))


def choose(setup: Setup, scenario: str, ours: Mapping[str, Any]) -> dict[str, list[float]]:
    """The accuracy of each rival's candidates on validation rows, or 0 for one that does not apply."""
    plan, dataset = validation.load(scenario, data=setup.data)
    # Rounded up to a quarter of a doubling, so that a few bytes more or less do not change the choice.
    limit = math.ceil(2 ** (math.ceil(4 * math.log2(ours["no-rows"]["bytes"])) / 4))
    return {
        rival: [sized(plan, dataset, limit, rival, each)["accuracy"] or 0 for each in _of(rival, dataset)]
        for rival in RIVALS
    }


def measure(
    setup: Setup, scenario: str, choice: Mapping[str, Sequence[float]], *ours: Mapping[str, Any]
) -> dict[str, list[dict[str, Any]]]:
    """For each rival and seed, the accuracy and the bytes. Both are None where it does not apply."""
    found: dict[str, list[dict[str, Any]]] = {rival: [] for rival in RIVALS}
    for seed, run in enumerate(ours):
        plan = make_plan(scenario, data=setup.data, seed=seed)
        dataset = plan.load_data()
        for rival, results in found.items():
            best = best_that_fits(plan, dataset, run["no-rows"]["bytes"], rival, choice[rival])
            results.append({key: best.get(key) for key in ("accuracy", "bytes")})
    return found


def best_that_fits(
    plan: Plan, dataset: Dataset, limit: int, rival: str, accuracies: Sequence[float]
) -> dict[str, Any]:
    for _, changes in sorted(zip(accuracies, _of(rival, dataset), strict=True), key=lambda pair: -pair[0]):
        if (found := sized(plan, dataset, limit, rival, changes))["accuracy"] is not None:
            break
    return found


def _of(rival: str, dataset: Dataset) -> list[Changes]:
    return CANDIDATES[rival, "few" if len(dataset.parts) <= FEW else "many"]


def unlimited(setup: Setup, scenario: str) -> list[dict[str, Any]]:
    """Summed statistics with their default settings, whatever those cost."""
    plans = [make_plan(scenario, seed=seed) for seed in SCENARIOS[scenario].seeds]
    runs = [alone(plan, plan.load_data(), "statistics") for plan in plans]
    return [{key: run[key] for key in ("accuracy", "bytes")} for run in runs]


UNLIMITED = [Case("hmr-unlimited/digits", unlimited, ("digits",), 3)]

"""An HMR scenario without its test rows, so that a constant can be chosen on rows that no table reports.

A fifth of each peer's training rows is taken from it, and these validation rows stand in for the test rows.
Use seeds from `FIRST_SEED` up: the smaller ones are for reporting.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from wareyard.base import stream
from wareyard.scenarios.config.loading import Plan, ScenarioSource, make_plan
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.data.rows import PartRows, joined

FIRST_SEED = 100
_latest: dict[Hashable, Dataset] = {}  # One is kept, because a sweep asks for the same one many times.


def without_test_rows(dataset: Dataset, seed: int) -> Dataset:
    """The data set with each part's validation rows in the place of its test rows."""
    parts = []
    for place, part in enumerate(dataset.parts):
        order = stream(seed, "validation", place).permutation(len(part.train))
        held, kept = order[: len(order) // 5], order[len(order) // 5 :]
        parts.append(PartRows(part.name, part.train.take(kept), part.train.take(held)))
    return replace(
        dataset,
        parts=parts,
        test=joined([part.test for part in parts]),
        rows_used=sum(len(part.train) for part in dataset.parts),
    )


def load(
    scenario: ScenarioSource,
    *,
    seed: int = FIRST_SEED,
    data: Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> tuple[Plan, Dataset]:
    """The plan, and the data set whose `test` is the validation rows."""
    plan = make_plan(scenario, data=data, seed=seed, settings=settings)
    key = msgspec.json.encode((plan.scenario.data, plan.scenario.privacy.planted)), plan.folders, seed
    if key not in _latest:
        _latest.clear()
        _latest[key] = without_test_rows(plan.load_data(), seed)
    return plan, _latest[key]

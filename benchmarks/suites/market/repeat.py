"""One scenario under one seed, played with various settings. The process remembers the models it trains."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.figures.cases import Setup
from benchmarks.suites.direct import play_directly
from benchmarks.suites.lanes import study_of
from wareyard.api.run import play
from wareyard.folders import RunFolder
from wareyard.protocol.trace.accounting import GROUPS, tally
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.loading import Plan, ScenarioSource, make_plan
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.study import Scores, Study

Settings = Mapping[str, Any]

NO_ORACLE = {"users.oracle": 1}  # The oracle would run every model for every user.
_INCLUDED = ("flights", "digits", "market-10k", "living-market")


def needs(scenario: str) -> tuple[str, ...]:
    return () if scenario.startswith(_INCLUDED) else ("data",)


def in_per_cent(summary: Mapping[str, Any]) -> dict[str, float]:
    """The losses, with error rates in per cent."""
    unit = 1 if summary["metric"] == "RMSE" else 100
    return {method: unit * loss for method, loss in summary["loss"].items()}


class Repeat:
    """`common` settings hold in every play, and are the only ones that may change the data."""

    def __init__(
        self, setup: Setup, scenario: ScenarioSource, seed: int, common: Settings = NO_ORACLE
    ) -> None:
        self._scenario, self._seed, self._common = scenario, seed, common
        self._data = setup.data if isinstance(scenario, str) and needs(scenario) else None

    @cached_property
    def dataset(self) -> Dataset:
        return self.plan({}).load_data()

    def plan(self, settings: Settings) -> Plan:
        settings = {**self._common, **settings}
        return make_plan(self._scenario, data=self._data, seed=self._seed, settings=settings)

    def study(self, settings: Settings, methods: Sequence[str] = ("default",)) -> Study:
        """With `fedavg` among the methods, the other baselines are scored too."""
        plan = self.plan({**settings, "market.method": methods[0]})
        return study_of(plan, self.dataset, methods[1:], baselines="fedavg" in methods)

    def direct(self, settings: Settings, methods: Sequence[str] = ("default",)) -> Scores:
        return play_directly(self.study(settings, methods), self._seed)

    def traced(self, study: Study) -> tuple[Scores, dict[str, int]]:
        """Through the whole runtime, which also gives each lane's bytes."""
        with tempfile.TemporaryDirectory() as folder:
            plan = Plan("figures", study.scenario, ())
            outcomes, trace = play(plan, study, RunFolder(Path(folder))), Trace(Path(folder))
            lanes = tally(trace.messages(), GROUPS["lane"])
            return study.score(outcomes, trace), {lane: each.bytes for lane, each in lanes.items()}

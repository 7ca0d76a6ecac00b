"""A run and its audit, with no more work than the figures need: no report, and the data read once."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.figures.cases import Setup
from wareyard.api.run import make_study, play, score
from wareyard.audit.examine import examine
from wareyard.audit.exposure.observation import observers
from wareyard.audit.truth import Truth
from wareyard.folders import RunFolder
from wareyard.progress import SILENT
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.garbage import rare_collections
from wareyard.scenarios.config.loading import ScenarioSource, make_plan
from wareyard.scenarios.data.dataset import Dataset

Json = dict[str, Any]
Values = Mapping[str, Any]  # the cases' values, by their names


class Run:
    """It is played at once, in this process. `dataset` stands in for the one that the scenario would read."""

    def __init__(
        self,
        setup: Setup,
        scenario: ScenarioSource,
        settings: Mapping[str, Any],
        seed: int = 0,
        *,
        compare: bool = False,
        baselines: bool = False,
        dataset: Dataset | None = None,
    ) -> None:
        self._plan = make_plan(scenario, data=setup.data, seed=seed, settings=settings)
        self._folder = RunFolder(Path(tempfile.mkdtemp(dir=setup.scratch)))
        self.scenario, self.dataset = self._plan.scenario, dataset or self._plan.load_data()
        self._study = make_study(self._plan, self.dataset, compare, baselines)
        with rare_collections():
            self._outcomes = play(self._plan, self._study, self._folder)
        self.trace = Trace(self._folder.path)

    def summary(self) -> Json:
        """The content of summary.json."""
        return score(self._plan, self.dataset, self._study, self._outcomes, self._folder, trace=self.trace)

    def truth(self) -> Truth:
        return Truth(self.dataset, self.scenario)

    def audit(self, effort: int = 1, truth: Truth | None = None) -> Json:
        """The findings and figures of audit.json."""
        watchers = observers(self.trace.roster, ())
        return examine(self.trace, self.scenario, truth or self.truth(), watchers, SILENT, effort=effort)[0]

    def submissions(self) -> dict[str, Any]:
        return {each.sender: self.trace.open(each) for each in self.trace.messages() if each.kind == "submit"}


def own_findings(audit: Json) -> list[Json]:
    """Those of the set-up and the scenario's own method."""
    return [each for each in audit["findings"] if each["lane"] in audit["gated_lanes"]]

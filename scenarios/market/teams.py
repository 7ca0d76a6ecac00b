"""A market whose method is "hmr": the cast of any market, with a broker and developers who can calibrate."""

from collections.abc import Mapping
from typing import Any, cast

from wareyard.errors import InputError
from wareyard.market.search.teams import TeamSearch
from wareyard.models.calibration.calibrators import check_learner, resolve
from wareyard.parties.developer.teammate import PeerDeveloper
from wareyard.protocol.messages.hmr import TEAM_LANE, Commission, Triple
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.hmr.study import terms_of
from wareyard.scenarios.market.study import MarketStudy
from wareyard.scenarios.study import Scores


class TeamStudy(MarketStudy):
    """The default method always runs too, since it is what a user would get without calibration."""

    def __init__(self, scenario: Scenario, dataset: Dataset, compare: bool) -> None:
        _check(scenario, dataset)
        super().__init__(scenario, dataset, compare)
        self.lanes = list(dict.fromkeys([TEAM_LANE, "default", *self.lanes]))
        terms = terms_of(scenario, dataset)
        self.parties = [
            TeamSearch(self.terms, scenario.market, scenario.seed),
            *(
                PeerDeveloper(developer, part.train.ids, terms)
                for developer, part in zip(self.developers, dataset.parts, strict=True)
            ),
            *(party for party in self.parties if party.role == "user"),
        ]

    def score(self, outcomes: Mapping[str, Mapping[str, Any]], trace: Trace) -> Scores:
        teams, examples, spent = set(), set(), 0
        for entry in trace.messages():
            if entry.phase == "calibration" and entry.fate.transmissions:
                spent += entry.bytes
                if entry.kind == Commission.kind:
                    teams.add(entry.exchange)
                elif entry.kind == Triple.kind:
                    examples.add((entry.exchange, cast(Triple, trace.open(entry)).example))
        summary, details = super().score(outcomes, trace)
        return Scores(
            summary | {"examples_sent": len(examples), "teams": {"count": len(teams), "bytes": spent}},
            details,
        )


def _check(scenario: Scenario, dataset: Dataset) -> None:
    if dataset.schema.task != "classification":
        raise InputError('market.method = "hmr" combines classifiers, and this task is regression.')
    if scenario.market.probes:
        raise InputError('A market that probes does not commission teams: set market.method = "default".')
    if scenario.hmr.additive_step is not None:
        raise InputError("hmr.additive_step is not for a market: a team's predictor joins probabilities.")
    if scenario.hmr.learners != type(scenario.hmr)().learners:
        raise InputError("hmr.learners has no effect in a market: teams calibrate developers.learners.")
    for learner in scenario.developers.learners:
        check_learner(resolve(learner), dataset.schema.image_shape)

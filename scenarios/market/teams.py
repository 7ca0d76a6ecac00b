"""What a market needs before its developers can calibrate as teams, and what the teams then cost."""

from collections.abc import Mapping
from typing import Any

from wareyard.errors import InputError
from wareyard.models.calibration.calibrators import check_learner
from wareyard.parties.peer.settings import PeerTerms
from wareyard.protocol.messages.hmr import Commission
from wareyard.protocol.messages.triple import Triple
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset, Rows
from wareyard.scenarios.hmr.rows_sent import Batch, rows_sent, with_rows
from wareyard.scenarios.hmr.study import terms_of


def team_terms(scenario: Scenario, dataset: Dataset) -> PeerTerms:
    if dataset.schema.task != "classification":
        raise InputError('market.method = "hmr" combines classifiers, and this task is regression.')
    if scenario.hmr.additive_step is not None:
        raise InputError("hmr.additive_step is not for a market: a team's predictor joins probabilities.")
    if scenario.hmr.learners != type(scenario.hmr)().learners:
        raise InputError("hmr.learners has no effect in a market: teams calibrate developers.learners.")
    for learner in scenario.developers.plain_learners:
        check_learner(learner, dataset.schema.image_shape)
    return terms_of(scenario, dataset)


def team_rows(trace: Trace, lane: str, developers: Mapping[str, Rows]) -> list[dict[str, Any]]:
    sent = with_rows(entry for entry in trace.messages() if entry.lane == lane)
    return rows_sent(trace, [Batch(sent)], developers)


def team_figures(trace: Trace, lane: str) -> dict[str, Any]:
    teams, examples, spent = set(), set(), 0
    for entry in trace.messages():
        if entry.lane == lane and entry.phase == "calibration" and entry.fate.transmissions:
            spent += entry.bytes
            if entry.kind == Commission.kind:
                teams.add(entry.exchange)
            elif entry.kind == Triple.kind and isinstance(triple := trace.open(entry), Triple):
                examples.add((entry.exchange, triple.example))
    return {"examples_sent": len(examples), "teams": {"count": len(teams), "bytes": spent}}

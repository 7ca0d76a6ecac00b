"""Plays a study in this process, with real links and a trace, but with no summary or report."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wareyard.api.output import run_folder
from wareyard.api.run import play
from wareyard.parties.peer.council.schedule import Schedule
from wareyard.progress import SILENT
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.garbage import rare_collections
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import Plan
from wareyard.scenarios.hmr.council import CouncilLane
from wareyard.scenarios.hmr.history import HmrHistory, Predictor
from wareyard.scenarios.hmr.study import HmrStudy
from wareyard.scenarios.study import Outcomes, Study


@contextmanager
def played(plan: Plan, study: Study) -> Iterator[tuple[Outcomes, Trace]]:
    with (
        single_threaded(),
        rare_collections(),
        tempfile.TemporaryDirectory() as scratch,
        run_folder(Path(scratch, "run"), plan.name, False) as folder,
    ):
        outcomes = play(plan, study, folder)
        yield outcomes, Trace(folder.path)


def calibration(study: HmrStudy, outcomes: Outcomes, trace: Trace) -> dict[str, Any]:
    """The summary's figures for the run's own method. The summary would also score every earlier round."""
    lane, test, peers = study.lanes[1].name, study.dataset.test, trace.roster.names("peer")
    if lane == "default":
        told = [outcomes[lane][name] for name in peers]
        council = CouncilLane(trace, lane, told, Schedule(study.homes[0].local.terms))
        return council.course(test, SILENT).curve[-1] | {"seconds": council.seconds}
    history = HmrHistory(trace, (entry for entry in trace.messages() if entry.lane == lane), peers)
    last = history.snapshots[-1]
    accuracy = Predictor(history, test.X, len(study.dataset.schema.classes)).accuracy(last, test.y)
    return {"accuracy": accuracy, "examples": last.examples, "bytes": last.bytes, "seconds": history.seconds}


def uncalibrated(study: HmrStudy, outcomes: Outcomes) -> float:
    """The summary's `accuracy.before`."""
    told = [outcomes[study.lanes[1].name][home.name] for home in study.homes]
    return float(np.mean(study._uncalibrated(told, study.dataset.test.X) == study.dataset.test.y))


def pooled(study: HmrStudy) -> float:
    """The summary's `accuracy.pooled`."""
    return max(map(study._accuracy_of, study._pooled()))

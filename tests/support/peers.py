"""Small HMR runs, without the report."""

from typing import NamedTuple

import numpy as np

from wareyard.api.run import make_study, play, score
from wareyard.folders import RunFolder, read_json
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.data.dataset import Dataset

QUICK = {"kind": "network", "hidden": [16], "epochs": 6, "rate": 0.05}


class Played(NamedTuple):
    summary: dict
    details: dict
    outcomes: dict
    trace: Trace
    dataset: Dataset

    def sent(self, kind, lane=None):
        """The messages of this kind that left their sender, opened."""
        return [
            (entry, self.trace.open(entry))
            for entry in self.trace.messages()
            if entry.kind == kind and entry.fate.transmissions and lane in (None, entry.lane)
        ]


def blobs(classes=4, spread=0.5, rows=60):
    """A round cloud for each class, on a circle of radius 2. Labels are words."""
    y = np.arange(classes * rows) % classes
    angle = 2 * np.pi * y / classes
    X = 2 * np.column_stack([np.cos(angle), np.sin(angle)])
    return {
        "X": X + np.random.default_rng(0).normal(0, spread, X.shape),
        "y": [f"kind {label}" for label in y],
    }


def play_out(folder, holdings=((0, 1), (2,), (2, 3)), table=None, settings=None, compare=False, kind="hmr"):
    classes = [[f"kind {label}" for label in held] for held in holdings]
    scenario = {
        "kind": kind,
        "data": {"target": "y", "min_rows": 5, "partition": {"by": "classes", "classes": classes}},
        "hmr": {"budget": 6, "learners": [QUICK]} if kind == "hmr" else {"budget": 4},
    }
    plan = make_plan(scenario, data=table or blobs(), settings=settings)
    dataset, files = plan.load_data(), RunFolder(folder)
    study = make_study(plan, dataset, compare)
    folder.mkdir(exist_ok=True)
    plan.save(files, dataset, compare)
    outcomes = play(plan, study, files)
    summary = score(plan, dataset, study, outcomes, files)
    return Played(summary, read_json(files.details, 1), outcomes, Trace(folder), dataset)

"""Small generated markets, run in process."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wareyard.api.run import make_study, play
from wareyard.folders import RunFolder
from wareyard.protocol.definition import Variant
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.loading import make_plan

LEARNERS = [{"kind": "linear", "penalty": 0.01}, {"kind": "linear", "penalty": 0.3}]


def sites(count=12, rows=200, classes=False):
    """Sites on a ring. Each has a slope of its own, so only nearby sites' models suit it."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(count), rows)
    angle = 2 * np.pi * site / count
    noise = rng.normal(size=(3, len(site)))
    y = np.cos(angle) * noise[0] + np.sin(angle) * noise[1] + 0.05 * noise[2]
    return {
        "a": 8 * np.cos(angle) + noise[0],
        "b": 8 * np.sin(angle) + noise[1],
        "site": [f"s{each:02}" for each in site],
        "y": np.where(y > 0, "up", "down") if classes else y,
    }


@dataclass
class Played:
    """`messages` pairs each entry of the trace that was accepted with its content."""

    summary: dict
    details: dict
    outcomes: dict
    entries: list
    messages: list

    def sent(self, kind, lane):
        return [message for entry, message in self.messages if (entry.kind, entry.lane) == (kind, lane)]


class Watched(Variant):
    def __init__(self, lane, watch):
        super().__init__(lane.protocol)
        self._lane, self._watch = lane.name, watch

    def party(self, home):
        party = super().party(home)
        self._watch(self._lane, party)
        return party


def homes(study, role):
    found = [home for home in study.homes if home.role == role]
    assert found
    return found


def alter(thing, **changes):
    """A plain assignment to an attribute that has been renamed would change nothing, and say nothing."""
    assert changes.keys() <= vars(thing).keys()
    vars(thing).update(changes)


def play_market(settings=None, table=None, compare=False, change=None, watch=None):
    """`change(study)` may alter the cast before it plays. `watch(lane, party)` sees each party when made."""
    scenario = {
        "data": {"target": "y", "party": ["site"], "drop": ["site"], "min_rows": 20},
        "specification": {"gamma": 2.0},
        "developers": {"learners": LEARNERS},
    }
    plan = make_plan(scenario, data=table or sites(), settings=settings)
    study = make_study(plan, plan.load_data(), compare)
    if change:
        change(study)
    if watch:
        study.lanes = [lane._replace(protocol=Watched(lane, watch)) for lane in study.lanes]
    with tempfile.TemporaryDirectory() as folder:
        outcomes = play(plan, study, RunFolder(Path(folder)))
        trace = Trace(Path(folder))
        entries = list(trace.messages())
        messages = [(entry, trace.open(entry)) for entry in entries if entry.accepted]
        return Played(*study.score(outcomes, trace), outcomes, entries, messages)

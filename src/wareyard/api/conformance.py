"""Checks a researcher's class by using it, twice, on a small generated table."""

import inspect
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wareyard.api.run import make_study, play
from wareyard.audit.attacks.plugins import HOOKS, score
from wareyard.base import stream
from wareyard.errors import InputError, RunError
from wareyard.folders import RunFolder
from wareyard.market.registrar import Inventory
from wareyard.market.registry.admission import REASONS
from wareyard.methods.rkme.specification import Specification
from wareyard.progress import Progress
from wareyard.protocol.definition import Protocol
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.verify import run_digest
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import Plan, make_plan
from wareyard.scenarios.plugins.bases import Attack
from wareyard.scenarios.plugins.code import Plugin, read_plugin
from wareyard.scenarios.plugins.reading import BASES, require
from wareyard.scenarios.study import Outcomes, Study

_SITES, _ROWS, _COLUMNS = 4, 800, 4
_MOST_EVENTS = 100_000


class _Watchdog(Progress):
    def __init__(self, plugin: Plugin[Any]) -> None:
        self._plugin, self._events = plugin, 0

    def advance(self, steps: int = 1) -> None:
        self._events += steps
        if self._events > _MOST_EVENTS:
            raise InputError(
                f"{self._plugin} had not ended after {_MOST_EVENTS:,} messages and timers among {_SITES} "
                "sites. A lane ends only when its parties stop sending and setting timers."
            )


def check(extension: type | str, task: str, params: Mapping[str, Any]) -> None:
    plugin = _plugin(extension, params)
    bases = {"attack": Attack, **BASES}
    keys = [key for key, base in bases.items() if issubclass(plugin.load(), base)]
    if len(keys) != 1:
        names = ", ".join(base.__name__ for base in bases.values())
        raise InputError(f"{plugin} must extend one of wareyard.extend's {names}.")
    key = keys[0]
    require(plugin, bases[key])
    with single_threaded():
        first, second = (_exercise(key, plugin, _plan(key, plugin, task)) for _ in range(2))
    if first != second:
        source = "port" if key == "protocol" else "self"
        raise InputError(
            f"{plugin} gave different results in two equal runs. Draw all randomness from {source}.rng, seed "
            "estimators from it, and keep state on self."
        )


def _plugin(extension: type | str, params: Mapping[str, Any]) -> Plugin[Any]:
    if isinstance(extension, str):
        return read_plugin(extension, Path.cwd(), params)
    if not isinstance(extension, type):
        raise InputError(f'Pass a class, or "file.py:Class", not {type(extension).__name__}.')
    owners = [extension, *(extension.roles.values() if issubclass(extension, Protocol) else ())]
    codes = (each.__code__ for owner in owners for each in vars(owner).values() if inspect.isfunction(each))
    file = next((Path(code.co_filename).name for code in codes), extension.__module__)
    return Plugin(file, extension.__name__, extension, params)


def _plan(key: str, plugin: Plugin[Any], task: str) -> Plan:
    rng = stream(0, "conformance")
    site = np.arange(_ROWS) % _SITES
    # Each site has two classes, and shares one with the next, so that peers have something to learn.
    label = site + rng.integers(2, size=_ROWS)
    X = rng.normal(size=(_ROWS, _COLUMNS)) + 1.5 * rng.normal(size=(_SITES + 1, _COLUMNS))[label]
    table = {"X": X, "y": label if task == "classification" else label + X[:, 0], "site": site}
    scenario: dict[str, Any] = {"data": {"target": "y", "party": "site", "drop": "site", "task": task}}
    if key == "calibrator" or (key == "protocol" and "peer" in plugin.load().roles):
        scenario |= {"kind": "hmr", "hmr": {"budget": 4}}
    else:
        scenario |= {
            "developers": {"learners": ["linear"]},
            "users": {"known_labels": 10 * (key == "protocol")},
        }
    return make_plan(scenario, data=table)


def _exercise(key: str, plugin: Plugin[Any], plan: Plan) -> object:
    """Something that depends on all that the plug-in did."""
    dataset = plan.load_data()
    if key == "attack":
        rows, rng = dataset.parts[0].train, stream(0, "losses")
        seen = {"specification": [Specification.fit(rows.X[::2])], "model": rng.random((2, len(rows)))}
        X = rows.X.astype(np.float64)
        results = (score(plugin, hook, stream(0), X, rows.y, seen[what]) for what, hook in HOOKS.items())
        return [None if scores is None else scores.tobytes() for scores in results]
    # A user must answer every method, and a calibrator serves both of HMR's.
    study = make_study(plan, dataset, key in ("user", "calibrator"), plugins={key: plugin})
    with tempfile.TemporaryDirectory() as scratch:
        try:
            outcomes = play(plan, study, RunFolder(Path(scratch)), progress=_Watchdog(plugin))
        except RunError as error:
            raise InputError(str(error)) from error
        trace = Trace(Path(scratch))
        for refusal in trace.refusals():
            raise InputError(f"{plugin} broke the message rules at {refusal.party}: {refusal.detail}")
        inventory = outcomes[SETUP].get("market")
        if isinstance(inventory, Inventory) and inventory.refusals:
            raise InputError(
                f"The market refused a learnware of {plugin}: {REASONS[inventory.refusals[0][1]]}."
            )
        return run_digest(trace), key == "protocol" and _scored(plugin, study, outcomes, trace)


def _scored(plugin: Plugin[Any], study: Study, outcomes: Outcomes, trace: Trace) -> object:
    """A protocol must serve someone. Its result may differ between two runs whose messages do not."""
    name, summary = study.lanes[1].name, study.score(outcomes, trace).summary
    if "calibration" in summary:
        served = any(outcomes[name][peer] for peer in trace.roster.names("peer"))
    else:
        served = summary["queries"][name]["failed"] < summary["queries"][name]["total"]
    if not served:
        sent = {entry.kind for entry in trace.messages() if entry.lane == name}
        unsent = ", ".join(repr(kind) for kind in trace.tables[name].messages if kind not in sent)
        cause = f"Nobody ever sent {unsent}." if unsent else "Does it define `result`, and do they get one?"
        raise InputError(f"{plugin} left every party without a result. {cause}")
    return summary

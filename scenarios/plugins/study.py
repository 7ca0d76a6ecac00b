"""The study for a scenario with plug-ins: the usual cast, in which a researcher's classes take some parts."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wareyard.errors import InputError, suggest
from wareyard.folders import RunFolder
from wareyard.models.calibration.base import Lesson, training_flops
from wareyard.models.calibration.calibrators import Custom
from wareyard.models.foreign import as_model
from wareyard.models.model import Model
from wareyard.models.training.train import train
from wareyard.protocol.party import Party
from wareyard.protocol.roster import matching
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.store import StateStore
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.hmr.study import HmrStudy
from wareyard.scenarios.market.study import MarketStudy, developer_name, user_name
from wareyard.scenarios.plugins.bases import Calibrator, Developer, Method, User
from wareyard.scenarios.plugins.code import Plugin, read_plugin
from wareyard.scenarios.plugins.method import CUSTOM_LANE, PluginMarket
from wareyard.scenarios.plugins.parties import PluginParty
from wareyard.scenarios.study import Scores

Plugins = Mapping[str, Plugin[Any]]
BASES = {"method": Method, "developer": Developer, "user": User, "calibrator": Calibrator}


def read_plugins(scenario: Scenario, folder: Path) -> Plugins:
    """Runs the users' files, so that a fault in one shows before any party starts."""
    settings = scenario.plugins
    named = {key: reference for key in BASES if (reference := getattr(settings, key)) is not None}
    if not named and settings != type(settings)():
        raise InputError(f"[plugins] names no class. Set one of {', '.join(BASES)}.")
    plugins = {key: read_plugin(reference, folder, settings.params) for key, reference in named.items()}
    return {key: plugin.require(BASES[key]) for key, plugin in plugins.items()}


class PluginStudy:
    def __init__(self, scenario: Scenario, dataset: Dataset, compare: bool, plugins: Plugins) -> None:
        _check(scenario, plugins)
        self._plugins = plugins
        self._study: HmrStudy | MarketStudy
        if scenario.kind == "hmr":
            self._study = HmrStudy(
                scenario, dataset, compare, Custom(partial(_Calibrator, plugins["calibrator"]))
            )
        else:
            self._study = _MarketStudy(scenario, dataset, compare, plugins)
        self.parties, self.lanes = self._study.parties, self._study.lanes
        self.notes = self._study.notes

    def open_store(self, folder: RunFolder) -> AbstractContextManager[StateStore | None]:
        return self._study.open_store(folder)

    def score(self, outcomes: Mapping[str, Mapping[str, Any]], trace: Trace) -> Scores:
        summary, details = self._study.score(outcomes, trace)
        used = {key: {"class": str(plugin), "sha256": plugin.sha256} for key, plugin in self._plugins.items()}
        return Scores(summary | {"plugins": used}, details)


def _check(scenario: Scenario, plugins: Plugins) -> None:
    for key in plugins:
        if (key == "calibrator") != (scenario.kind == "hmr"):
            raise InputError(f'plugins.{key} has no effect when kind = "{scenario.kind}".')
    if scenario.plugins.parties != ("*",) and not {"developer", "user"} & set(plugins):
        raise InputError("plugins.parties chooses among developers and users, so it needs a class for one.")
    if scenario.market.method == "hmr":
        raise InputError('Plug-ins cannot be combined with market.method = "hmr".')
    if "method" in plugins and scenario.market.probes:
        raise InputError("plugins.method cannot be combined with market.probes.")
    if "calibrator" in plugins and scenario.hmr.learners != type(scenario.hmr)().learners:
        raise InputError("plugins.calibrator trains every peer's model, so hmr.learners has no effect.")


class _MarketStudy(MarketStudy):
    """A custom method is the run's own, and `market.method` runs beside it for comparison."""

    def __init__(self, scenario: Scenario, dataset: Dataset, compare: bool, plugins: Plugins) -> None:
        self._method = plugins.get("method")
        super().__init__(scenario, dataset, compare)
        cast: dict[str, Party] = {party.name: party for party in self.parties}
        if self._method:
            self.lanes = [CUSTOM_LANE, *self.lanes]
            market = PluginMarket(self.terms, scenario.market, scenario.seed, self._method)
            cast[market.name] = market
        rows: dict[str, dict[str, dict[str, Any]]] = {
            "developer": {developer_name(p.name): {"X": p.train.X, "y": p.train.y} for p in dataset.parts},
            "user": {user_name(name): {"X": own.X} for name, own in dataset.users},
        }
        for role in (role for role in rows if role in plugins):
            names, patterns = list(rows[role]), scenario.plugins.parties
            chosen = [names[place] for place in sorted(matching(patterns, names))]
            if not chosen:
                raise InputError(f"plugins.parties matches no {role}. {suggest(patterns[0], names)}")
            cast |= {
                name: PluginParty(cast[name], plugins[role], self.terms, rows[role][name]) for name in chosen
            }
        self.parties = list(cast.values())

    def uploading_lanes(self) -> list[str]:
        custom = [CUSTOM_LANE] if self._method and self._method.load().uploads else []
        return [*custom, *super().uploading_lanes()]


class _Calibrator:
    """Splits each lesson, whose first rows are always the peer's own, for a researcher's `Calibrator`."""

    epochs = 1

    def __init__(self, plugin: Plugin[Calibrator]) -> None:
        self._plugin = plugin
        self._own: Calibrator | None = None
        self._own_rows = 0

    def learn(self, lesson: Lesson, outputs: int, epochs: int, rng: np.random.Generator) -> tuple[Model, int]:
        rows, labels = lesson()
        X, y = rows.copy(), labels.copy()
        self._own_rows = own = self._own_rows or len(y)
        if outputs == 1:  # Few libraries can fit a single class.
            return train("linear", X, y, outputs, rng), 0
        self._own = self._own or self._plugin.make(rng)
        self._own.rng = rng
        with self._plugin.blamed():
            fitted = self._own.fit(X[:own], y[:own], X[own:], y[own:])
            model = as_model(fitted, X, range(outputs))
            scores = model.scores(X[:100])
            shares = scores.min() > -1e-4 and np.abs(scores.sum(axis=1) - 1).max() < 1e-2
            uncalibrated = hasattr(fitted, "classes_") and not hasattr(fitted, "predict_proba")
            if model.outputs != outputs or not shares or uncalibrated:
                raise InputError(f"`fit` must return a classifier with probabilities for {outputs} classes.")
        return model, training_flops(model, len(y))

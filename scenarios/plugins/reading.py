"""Reads the classes that `[plugins]` names, and refuses those that could have no effect."""

from pathlib import Path
from typing import Any

import numpy as np

from wareyard.errors import InputError
from wareyard.protocol.definition import Protocol
from wareyard.protocol.roster import SETUP
from wareyard.protocol.rules import check_name
from wareyard.scenarios.config.metric import names_a_file
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.market.protocols import METHODS
from wareyard.scenarios.plugins.bases import Calibrator, Developer, Method, User
from wareyard.scenarios.plugins.code import Plugin, Plugins, read_plugin

BASES = {
    "protocol": Protocol,
    "method": Method,
    "developer": Developer,
    "user": User,
    "calibrator": Calibrator,
}
# What the summary already calls a lane, a loss or a picture.
_TAKEN = {*METHODS, SETUP, "hmr", "paper", "custom", "fedavg", "pooled", "oracle", "before", "uncalibrated"}
_TAKEN |= {"default-single", "default-labelled", "average", "constant", "own-labels"}


def read_plugins(scenario: Scenario, folder: Path) -> Plugins:
    """Runs the users' files, so that a fault in one shows before any party starts."""
    settings = scenario.plugins
    named = {key: reference for key in BASES if (reference := getattr(settings, key)) is not None}
    if not named and settings != type(settings)():
        raise InputError(
            f"[plugins] names no class. Set one of {', '.join(BASES)}, or drop the table: plugins=null."
        )
    plugins = {key: read_plugin(reference, folder, settings.params) for key, reference in named.items()}
    for key, plugin in plugins.items():
        require(plugin, BASES[key])
        if key != "protocol" and (key == "calibrator") != (scenario.kind == "hmr"):
            raise InputError(f'plugins.{key} has no effect when kind = "{scenario.kind}".')
    if settings.parties != ("*",) and not {"developer", "user"} & set(plugins):
        raise InputError("plugins.parties chooses among developers and users, so it needs a class for one.")
    if "calibrator" in plugins and scenario.hmr.learners != type(scenario.hmr)().learners:
        raise InputError("plugins.calibrator trains every peer's model, so hmr.learners has no effect.")
    if scenario.metric and names_a_file(scenario.metric):
        plugins["metric"] = read_plugin(scenario.metric, folder, {}, "function")
    return plugins


def require(plugin: Plugin[Any], base: type) -> Plugin[Any]:
    """Refuses a class that does not extend `base`, changes nothing of it, or cannot be made."""
    made = plugin.load()
    if not issubclass(made, base):
        raise InputError(f"{plugin} must extend wareyard.extend.{base.__name__}.")
    hooks = [name for name, each in vars(base).items() if callable(each) and not name.startswith("_")]
    needed = ["rules"] if base is Protocol else ["pick"] if base is Method else hooks
    if all(getattr(made, name) is getattr(base, name) for name in needed):
        raise InputError(f"{plugin} must define {' or '.join(f'`{name}`' for name in needed)}.")
    instance = plugin.make(np.random.default_rng(0))
    if isinstance(instance, Protocol):
        with plugin.blamed():
            check_name(instance.name)
        if instance.name in _TAKEN:
            raise InputError(f'{plugin} is named {instance.name!r}, which is taken. Set name = "another".')
        if len({"user", "peer"} & set(instance.roles)) != 1:
            raise InputError(f'{plugin} needs the role "user" or "peer", whose results are scored.')
    return plugin

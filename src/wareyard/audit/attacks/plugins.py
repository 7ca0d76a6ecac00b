"""A researcher's `Attack`, in the form of the audit's own, so that it meets the same controls and tests."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from wareyard.audit.attacks.candidates import Game
from wareyard.audit.attacks.membership import standardise
from wareyard.audit.exposure.disclosures import Disclosure
from wareyard.audit.findings.statistics import Scored
from wareyard.base import Floats, stream
from wareyard.errors import InputError
from wareyard.scenarios.plugins.bases import Attack
from wareyard.scenarios.plugins.code import Plugin, read_plugin
from wareyard.scenarios.plugins.reading import require

Scorer: TypeAlias = Callable[[Game, tuple[Disclosure, ...]], Scored | None]
HOOKS = {"specification": "on_specifications", "model": "on_losses"}


def read_attacks(references: str | Sequence[str]) -> list[Plugin[Attack]]:
    """Only the caller names these. Nothing in a run's folder can."""
    each_one = [references] if isinstance(references, str) else references
    return [require(read_plugin(each, Path.cwd(), {}), Attack) for each in each_one]


def attacks_on(payload: str, plugins: Sequence[Plugin[Attack]], seed: int) -> dict[str, Scorer]:
    """By the name under which their findings appear."""
    hook = HOOKS[payload]
    return {
        str(plugin): cache(partial(_judge, plugin, hook, seed))
        for plugin in plugins
        if getattr(plugin.load(), hook) is not getattr(Attack, hook)
    }


def _judge(
    plugin: Plugin[Attack], hook: str, seed: int, game: Game, seen: tuple[Disclosure, ...]
) -> Scored | None:
    X, y = game.candidates.X, game.candidates.y
    evidence: Any
    if hook == "on_losses":
        evidence = np.array([each.losses for each in seen if each.losses is not None])
    else:
        evidence = [s for each in seen for s in each.specifications if s.points.shape[1] == X.shape[1]]
    if not len(evidence):
        return None
    scores = score(plugin, hook, stream(seed, "audit", plugin.name, seen[0].owner), X, y, evidence)
    return None if scores is None else game.judge(standardise(scores))


def score(
    plugin: Plugin[Attack], hook: str, rng: np.random.Generator, X: Floats, y: Any, evidence: Any
) -> Floats | None:
    attack = plugin.make(rng)
    with plugin.blamed():
        given = getattr(attack, hook)(X.copy(), y.copy(), evidence.copy())
        scores = None if given is None else np.asarray(given, np.float64)
        if scores is not None and (scores.shape != (len(X),) or not np.isfinite(scores).all()):
            raise InputError(f"`{hook}` must return one finite score for each of the {len(X)} rows, or None.")
    return scores

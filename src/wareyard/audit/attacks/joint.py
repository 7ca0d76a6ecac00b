"""One attack from all that an observer saw of an owner: a weighted sum of the other attacks' scores.

The attacker has practised on the parties before this one, and has been told the answers for them. It is told
nothing of this one, so each party's test stands, and so does their sum (it is a martingale).
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from wareyard.audit.attacks.candidates import Game
from wareyard.audit.attacks.membership import standardise
from wareyard.audit.findings.statistics import Scored
from wareyard.base import Floats

REFERENCES = "reference models"
# Before any practice, the references' log-likelihood ratio counts in full, and any other score a little.
_AT_FIRST, _CONFIDENCE = 0.1, 150.0
# Scores beyond this many deviations get a weight of their own, since few false alarms depend on them.
_TAIL = 1.5
_MOST_PRACTICE = 60_000

Source = tuple[str, str]  # a payload and a method


def join(parts: Mapping[str, tuple[Game, Mapping[Source, Scored]]]) -> dict[str, Scored]:
    """`parts` has, for each owner, each attack's result."""
    sources = sorted({source for _, scored in parts.values() for source in scored})
    first = [1.0 if source == ("model", REFERENCES) else _AT_FIRST for source in sources]
    prior = weights = np.array([*first, *[0.0] * len(sources)])
    joined, practice, practised, fitted_at = {}, [], 0, 0
    for owner, (game, scored) in parts.items():
        features = _features([scored.get(source) for source in sources], sources, len(game.member))
        joined[owner] = game.judge(features @ weights)
        if fitted_at < _MOST_PRACTICE:
            practice.append((features[game.ordinary], game.member[game.ordinary]))
            practised += len(game.member)
            if practised >= 1.5 * fitted_at:
                weights, fitted_at = _fit(practice, prior), practised
    return joined


def _features(results: list[Scored | None], sources: list[Source], rows: int) -> Floats:
    plain, tails = np.zeros((2, len(results), rows))
    for place, (result, (_, method)) in enumerate(zip(results, sources, strict=True)):
        if result is not None and result.everyone is not None:
            known = np.isfinite(result.everyone)
            scores = standardise(result.everyone[known]).clip(-5, 5)
            ratios = result.everyone[known] - result.everyone[known].mean()
            plain[place, known] = ratios if method == REFERENCES else scores
            tails[place, known] = np.maximum(scores - _TAIL, 0)
    return np.vstack([plain, tails - tails.mean(axis=1, keepdims=True)]).T


def _fit(practice: list[tuple[Floats, np.ndarray]], prior: Floats) -> Floats:
    """Logistic regression by Newton's method, drawn towards the `prior`, from each party's own base rate."""
    X, member = (np.concatenate(each) for each in zip(*practice, strict=True))
    base = np.concatenate([np.full(len(each), np.log(each.sum() / (~each).sum())) for _, each in practice])
    weights = prior.copy()
    for _ in range(6):
        chance = expit(X @ weights + base)
        slope = X.T @ (chance - member) + _CONFIDENCE * (weights - prior)
        # The curvature's upper bound, with which no step can overshoot.
        weights -= np.linalg.solve(X.T @ X / 4 + _CONFIDENCE * np.eye(len(prior)), slope)
    return weights

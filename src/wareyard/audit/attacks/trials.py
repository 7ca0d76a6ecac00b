"""Trials of the private mechanisms themselves, each on made-up tables in which one row is planted by a coin.

The attacker knows every other row, and sees every noisy value on the way to the result, as the guarantee
allows. It plays the mechanism again with the other row and those same values, and takes the likelier row.
If the mechanism then gives another result, the row has reached it without noise, and the guess is certain.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import special

from wareyard.audit.findings.statistics import clopper_pearson
from wareyard.audit.pool import Pool
from wareyard.audit.workers import Results
from wareyard.base import Floats, stream
from wareyard.methods.privacy import scales, specification
from wareyard.methods.privacy.curator import Curator
from wareyard.methods.privacy.gaussian import epsilon_of, mu_of
from wareyard.methods.privacy.labels import judge
from wareyard.methods.privacy.synthetic import synthesise
from wareyard.methods.privacy.weights import PrivateEmbedding
from wareyard.methods.rkme.specification import Specification
from wareyard.models.training.learners import Private, PrivateNetwork, resolve
from wareyard.progress import Progress
from wareyard.scenarios.config.schema import Scenario

TRIALS_PER_EFFORT = 300
# A sound mechanism comes close to its limit here, so a false alarm must be made rare.
ALPHA = 0.001
# A learner's steps are all alike, and each trial takes only so many.
_STEPS = 8
_ROWS, _COLUMNS, _RADIUS, _GAMMA, _FAR = 96, 3, 2.0, 0.25, 50.0
_FAR_TARGETS = (-1e3, 5e3)

Mechanism = Callable[[Floats, Floats, Curator, np.random.Generator], Any]
Trial = Callable[[float, np.random.Generator], tuple[bool, float]]


class Tried(NamedTuple):
    """`epsilon_stated` is what the mechanism was charged, when it was offered the whole budget."""

    mechanism: str
    trials: int
    right: int
    epsilon_stated: float
    epsilon_lower_bound: float


class Trials:
    """Of the mechanisms that the scenario uses. The workers begin on them at once."""

    def __init__(self, scenario: Scenario, classifying: bool, effort: int, pool: Pool | None = None) -> None:
        self._chosen = list(_used(scenario, classifying)) if effort else []
        count, alpha = TRIALS_PER_EFFORT * effort, 2 * ALPHA / max(1, len(self._chosen))
        self._tried = Results(partial(_try, scenario.seed, scenario.privacy.delta, count, alpha), pool)
        self._tried.expect(self._chosen)

    def results(self, progress: Progress) -> list[Tried]:
        if self._chosen:
            progress.stage("Trying the private mechanisms", len(self._chosen))
        tried = []
        for each in self._chosen:
            tried.append(self._tried(*each))
            progress.advance()
        return tried


def try_mechanisms(scenario: Scenario, classifying: bool, effort: int, progress: Progress) -> list[Tried]:
    return Trials(scenario, classifying, effort).results(progress)


def _try(seed: int, delta: float, count: int, alpha: float, name: str, epsilon: float, trial: Trial) -> Tried:
    mu, rng = mu_of(epsilon, delta), stream(seed, "audit", "trials", name)
    guesses, shares = zip(*(trial(mu, rng) for _ in range(count)), strict=True)
    # Under a μ-Gaussian guarantee, no guess is right more often than Φ(μ/2).
    least = 2 * float(special.ndtri(clopper_pearson(sum(guesses), count, alpha)[0]))
    stated = min(epsilon, round(epsilon_of(mu * math.sqrt(max(shares)), delta), 6))
    return Tried(name, count, sum(guesses), stated, epsilon_of(least, delta))


def _used(scenario: Scenario, classifying: bool) -> Iterator[tuple[str, float, Trial]]:
    privacy, market = scenario.privacy, scenario.kind == "market"
    if privacy.epsilon and not market:
        yield "class counts", privacy.epsilon, partial(_with_a_curator, _class_counts, True)
        yield "stand-ins", privacy.epsilon, partial(_with_a_curator, _stand_ins, None)
        return
    if epsilon := privacy.epsilon or privacy.specification_epsilon:
        yield "specification", epsilon, _specification
    if market and (epsilon := privacy.epsilon or privacy.weights_epsilon):
        yield "weights", epsilon, _weights
    if epsilon := privacy.epsilon:
        if not classifying:
            yield "target scaling", epsilon, partial(_with_a_curator, _target_scaling, False)
        if scenario.developers.labels:
            yield "labels", epsilon, partial(_with_a_curator, partial(_labels, classifying), classifying)
        for learner in {each.kind: each for each in map(resolve, scenario.developers.learners)}.values():
            if isinstance(learner, Private):
                yield (
                    learner.kind,
                    epsilon,
                    partial(_with_a_curator, partial(_learner, learner, classifying), classifying),
                )


class _Watched(Curator):
    """Notes each exact value beside what was published. After an `earlier` one, it publishes the same."""

    def __init__(self, mu: float, rng: np.random.Generator, earlier: "_Watched | None" = None) -> None:
        super().__init__(mu, rng)
        self._again = iter(earlier.seen if earlier else ())
        self.seen: list[tuple[Floats, Floats]] = []
        self.misfit = 0.0  # twice the negative log-likelihood of all that was published

    def publish(self, exact: Floats, sensitivity: float, share: float) -> Floats:
        said = super().publish(exact, sensitivity, share)
        if (earlier := next(self._again, None)) and earlier[1].shape == said.shape:
            said = earlier[1]
        self.seen.append((exact, said.copy()))
        self.misfit += float(((said - exact) ** 2).sum()) * share / sensitivity**2
        return said.copy()


def _with_a_curator(
    mechanism: Mechanism, classifying: bool | None, mu: float, rng: np.random.Generator
) -> tuple[bool, float]:
    """The two rows lie at one far place with opposite labels or, if `classifying` is None, far apart."""
    X, coin, seed = rng.standard_normal((_ROWS, _COLUMNS)), rng.integers(2), rng.integers(2**63)
    y = rng.standard_normal(_ROWS) + 8 if classifying is False else np.arange(_ROWS) % 2.0
    results, curators = [], list[_Watched]()
    for side in (coin, 1 - coin):
        X[0] = _FAR * (2 * side - 1 if classifying is None else 1)
        y[0] = _FAR_TARGETS[side] if classifying is False else side * bool(classifying)
        draws = np.random.default_rng(seed)
        curators.append(_Watched(mu, draws, *curators))
        results.append(repr(mechanism(X.copy(), y.copy(), curators[-1], draws)))
    real, other = curators
    right = results[0] != results[1] or (real.misfit, coin) < (other.misfit, 1 - coin)
    return bool(right), real.spent


def _fingerprint(*values: Any) -> list[Any]:
    return [np.asarray(each).tobytes() for each in values]


def _target_scaling(X: Floats, y: Floats, curator: Curator, rng: np.random.Generator) -> Any:
    return scales.locate(y[: _ROWS // 6], curator)


def _class_counts(X: Floats, y: Floats, curator: Curator, rng: np.random.Generator) -> Any:
    return _fingerprint(curator.counts(1.0, y.astype(int), 2))


def _stand_ins(X: Floats, y: Floats, curator: Curator, rng: np.random.Generator) -> Any:
    return _fingerprint(*synthesise(X, y.astype(int), 2, _RADIUS, curator, rng))


def _labels(classifying: bool, X: Floats, y: Floats, curator: Curator, rng: np.random.Generator) -> Any:
    """Of two models, each is right about one of the two rows."""
    answers = np.tile(np.eye(2)[:, None], (1, _ROWS, 1)) if classifying else np.full((2, _ROWS, 1), 8.0)
    if not classifying:
        answers[:, 0, 0] = _FAR_TARGETS
    weights, noise = judge(list(answers), y, classifying, np.array([1.0, 1e-9]), curator)
    return _fingerprint(weights), noise


def _learner(
    learner: Private, classifying: bool, X: Floats, y: Floats, curator: Curator, rng: np.random.Generator
) -> Any:
    from wareyard.models.training.private import train_privately

    brief = replace(learner, steps=min(learner.steps, _STEPS))
    if isinstance(brief, PrivateNetwork):
        brief = replace(brief, hidden=min(brief.hidden, 16))
    trained = train_privately(brief, X, y, 2 if classifying else None, _RADIUS, curator, rng)
    return trained and _fingerprint(*trained)


def _specification(mu: float, rng: np.random.Generator) -> tuple[bool, float]:
    """Here the attacker, and not a curator, works out what each row would add."""
    rows, coin = np.array([[0.0], [_FAR]]), rng.integers(2)
    released = specification.embed(rows[[coin]], _GAMMA, mu, rng)
    apart = ((specification.features(rows, released.frequencies) - released.mean) ** 2).sum(axis=1)
    return bool(apart.argmin() == coin), 1.0


def _weights(mu: float, rng: np.random.Generator) -> tuple[bool, float]:
    rows, coin = np.array([[0.0], [_FAR]]), rng.integers(2)
    probes = [Specification([row], [1.0], _GAMMA) for row in rows]
    return bool(PrivateEmbedding(rows[[coin]], _GAMMA, mu, rng).products(probes).argmax() == coin), 1.0

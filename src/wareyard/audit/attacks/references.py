"""Membership from reference models, which the attacker trains on random halves of the candidates.

As in LiRA (Carlini et al., 2022), they show how each row's loss differs with the row and without it. A few
references cannot fit a curve for each row, so one classifier learns the likelihood ratio from all the rows:
each reference in turn plays the target (Shokri et al., 2017). It reads all of an owner's models at once.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wareyard.audit.attacks.candidates import Game
from wareyard.audit.attacks.learners import Imitation, Learners
from wareyard.audit.exposure.disclosures import Disclosure, losses_of
from wareyard.audit.findings.statistics import Scored, midranks, quantiles
from wareyard.audit.pool import Pool
from wareyard.audit.workers import Results
from wareyard.base import Floats, stream
from wareyard.errors import InputError
from wareyard.models.training.openmp import import_lightgbm

PER_EFFORT = 4
"""Reference models for each model and each unit of effort."""
MOST_EFFORT = 64
_FEWEST_CANDIDATES = 8
_EXAMPLES, _TREES = 20_000, 60
_BOOSTING = {
    "objective": "binary",
    "num_leaves": 15,
    "learning_rate": 0.12,
    "min_data_in_leaf": 50,
    "lambda_l2": 5.0,
    "max_bin": 127,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "metric": "none",
    "verbosity": -1,
}

Case = tuple[Game, Sequence[Disclosure]]
Team = tuple[Imitation, ...]


def check_effort(effort: int) -> None:
    if isinstance(effort, bool) or not isinstance(effort, Integral) or not 0 <= effort <= MOST_EFFORT:
        raise InputError(f"The effort must be a whole number from 0 to {MOST_EFFORT}, not {effort!r}.")


class _Trained(NamedTuple):
    """One learner's references for one owner: their losses (references, candidates), and their usual size."""

    losses: Floats
    bytes: float


class References:
    """Keeps the references, since observers and lanes often see the same owner's models."""

    def __init__(
        self,
        learners: Learners,
        classes: int | None,
        effort: int,
        seed: int,
        advance: Callable[[], None],
        pool: Pool | None = None,
    ) -> None:
        self.learners, self._classes, self._seed, self._advance = learners, classes, seed, advance
        self._effort = effort
        self._imitate = Results(partial(_imitate, classes, effort, seed), pool)
        # Only what has been asked for, in that order: a judge must not depend on how far the workers are.
        self._trained: dict[str, dict[Imitation, _Trained | None]] = defaultdict(dict)
        self._games: dict[str, Game] = {}
        self._judges: dict[Team, Any] = {}
        self.stood_in: dict[str, None] = {}  # the stand-ins that were used

    def expect(self, cases: Mapping[str, Case]) -> None:
        self._imitate.expect(
            (owner, game, learner)
            for owner, (game, seen) in cases.items()
            for model in seen
            if model.losses is not None
            for learner in self.learners.nearest(model.form)
        )

    def attack(self, cases: Mapping[str, Case]) -> dict[str, Scored]:
        """Scores are log-likelihood ratios. An owner whose models cannot be imitated is left out."""
        targets = {owner: self._targets(owner, *case) for owner, case in cases.items()}
        scored = {}
        for owner, losses in targets.items():
            if team := tuple(losses):
                game, (held, references) = cases[owner][0], self._references(owner, team)
                features = self._features(game, np.array(list(losses.values())), held, references)
                scored[owner] = game.judge(self._judge(team).predict(features, raw_score=True, num_threads=1))
        return scored

    def _targets(self, owner: str, game: Game, seen: Sequence[Disclosure]) -> dict[Imitation, Floats]:
        """For each learner, the losses of the model that it seems to have made and that fits best."""
        self._games[owner], found = game, {}
        models = [(each.losses, each) for each in seen if each.losses is not None]
        for losses, model in sorted(models, key=lambda pair: -pair[0].mean()):
            trained = {each: self._train(owner, each) for each in self.learners.nearest(model.form)}
            if made := {each: got for each, got in trained.items() if got}:
                learner = min(made, key=lambda each: abs(np.log(made[each].bytes / model.whole_size)))
                exact = self.learners.is_exact(learner, model.form)
                found[learner] = losses if exact else _on_the_scale_of(made[learner].losses, losses)
                if learner.stand_in and model.payload == "model":  # No learner makes a generalist.
                    self.stood_in[learner.name] = None
        return dict(sorted(found.items(), key=lambda pair: pair[0].name))

    def _train(self, owner: str, learner: Imitation) -> _Trained | None:
        if learner not in self._trained[owner]:
            self._trained[owner][learner] = self._imitate(owner, self._games[owner], learner)
            self._advance()
        return self._trained[owner][learner]

    def _references(self, owner: str, team: Team) -> tuple[NDArray[np.bool_], Floats]:
        """Who holds what, and the losses, of shape (references, learners, candidates)."""
        losses = [got.losses for each in team if (got := self._trained[owner][each])]
        return _halves(self._effort, self._seed, owner, self._games[owner]), np.stack(losses, axis=1)

    def _judge(self, team: Team) -> Any:
        """It learns from each reference, with the other pairs as that one's references."""
        if team not in self._judges:
            owners = [owner for owner, trained in self._trained.items() if all(map(trained.get, team))]
            rng, tables, answers = stream(self._seed, "audit", "judge"), [], []
            for place in rng.permutation(len(owners)):
                game, (held, losses) = self._games[owners[place]], self._references(owners[place], team)
                share = _EXAMPLES * self._effort / len(owners) / held.size
                for nth in range(len(held)):
                    others = np.arange(len(held)) // 2 != nth // 2
                    taken = rng.random(held.shape[1]) < max(2 * share, 0.1)
                    tables.append(self._features(game, losses[nth], held[others], losses[others])[taken])
                    answers.append(held[nth, taken])
                if sum(map(len, answers)) > 2 * _EXAMPLES * self._effort:
                    break
            lightgbm = import_lightgbm()
            examples = lightgbm.Dataset(np.vstack(tables), np.concatenate(answers))
            self._judges[team] = lightgbm.train(_BOOSTING, examples, _TREES)
        return self._judges[team]

    def _features(self, game: Game, target: Floats, held: NDArray[np.bool_], losses: Floats) -> Floats:
        """A row for each candidate. `target` is (learners, candidates)."""
        unit = 1.0 if self._classes else float(np.median(losses)) or 1.0
        target, losses, inside = target / unit, losses / unit, held[:, None, :]
        without = (losses * ~inside).sum(axis=0) / (~inside).sum(axis=0)
        with np.errstate(invalid="ignore"):  # NaN where no reference holds the row.
            within = (losses * inside).sum(axis=0) / inside.sum(axis=0)
        fallen = target - without
        overall = [fallen.mean(axis=0), without.mean(axis=0), game.candidates.rarity]
        return np.vstack([target, without, fallen, without - within, target[1:] - target[0], overall]).T


def _halves(effort: int, seed: int, owner: str, game: Game) -> NDArray[np.bool_]:
    """Which candidates each reference holds: as many as the owner has. The two of a pair share none."""
    rng, count = stream(seed, "audit", "references", owner), len(game.member)
    size = min(int(game.member.sum()), count // 2)
    places = [rng.permutation(count) // size for _ in range(effort * PER_EFFORT // 2)]
    return np.array([each == half for each in places for half in (0, 1)])


def _imitate(
    classes: int | None, effort: int, seed: int, owner: str, game: Game, learner: Imitation
) -> _Trained | None:
    X, y = game.candidates.X.astype(np.float32), game.candidates.y
    rng = stream(seed, "audit", owner, learner.name)
    if len(y) < _FEWEST_CANDIDATES:
        return None
    try:
        models = [learner.fit(X[held], y[held], rng) for held in _halves(effort, seed, owner, game)]
    except InputError:
        return None
    losses = [losses_of(each, X, y, range(classes) if classes else None) for each in models]
    if any(each is None for each in losses):
        return None
    return _Trained(np.array(losses), float(np.mean([len(each.onnx) for each in models])))


def _on_the_scale_of(references: Floats, losses: Floats) -> Floats:
    """The references' losses of the same ranks, for a model that another learner made."""
    return quantiles(references, (midranks(losses) - 0.5) / len(losses))

"""What a party may do to give away less: the `[privacy]` table, and the one object that applies it."""

import copy
import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from wareyard.base import Floats, Ints, Settings
from wareyard.methods.privacy.copies import RowFinder, isolation
from wareyard.methods.privacy.gaussian import Accountant
from wareyard.methods.privacy.specification import embed, fit_points
from wareyard.methods.privacy.weights import GaussianVisitNoise, VisitNoise
from wareyard.methods.rkme.specification import Specification
from wareyard.models.model import Model

Epsilon = Annotated[float, Meta(ge=0.001, le=1000)]
_REFERENCE_ROWS = 2000


class PrivacySettings(Settings, frozen=True):
    """The `[privacy]` table. Every defence is off unless it is set."""

    specification_epsilon: Epsilon | None = None
    weights_epsilon: Epsilon | None = None
    delta: Annotated[float, Meta(ge=1e-30, le=0.1)] = 1e-5
    visits: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    max_anchors: Annotated[int, Meta(ge=1)] | None = None
    refuse_rows_in_models: bool = False
    withhold_rows: tuple[Annotated[int, Meta(ge=0, le=2**62)], ...] = ()
    withhold_outliers: Annotated[float, Meta(ge=0, le=1)] = 0.0

    def idle(self, kind: str, method: str, upload: bool) -> list[str]:
        """A sentence for each defence that is set and has nothing to act on. `upload`: do users upload?"""
        upload = upload or method in ("rkme-task", "a-distance")
        notes = []
        if kind == "hmr" or upload or method == "random":
            instead = " privacy.specification_epsilon protects specifications." if method != "random" else ""
            notes += [
                f"privacy.{key} has no effect, because nobody weighs anchors in this run's method.{instead}"
                for key in ("weights_epsilon", "max_anchors")
                if getattr(self, key) is not None
            ]
        if kind != "hmr" and method != "hmr":
            notes += [
                f"privacy.{key} has no effect: it keeps rows out of triples, and this method sends none."
                for key in ("withhold_rows", "withhold_outliers")
                if getattr(self, key)
            ]
        return notes


class Defences:
    """One party's defences. It holds the party's budgets, so it must live as long as the party does."""

    def __init__(self, settings: PrivacySettings, planned_visits: int = 1) -> None:
        """A user's budget is divided among its `planned_visits`, unless `privacy.visits` says otherwise."""
        self._settings = settings
        self._visits = settings.visits or planned_visits
        self._specification_budget = _budget(settings.specification_epsilon, settings.delta)
        self._weights_budget = _budget(settings.weights_epsilon, settings.delta)
        self._anchors_answered = 0

    def copy(self) -> "Defences":
        """With budgets of its own, spent as far as these are."""
        other = copy.copy(self)
        other._specification_budget, other._weights_budget = map(
            copy.deepcopy, (self._specification_budget, self._weights_budget)
        )
        return other

    @property
    def private_specifications(self) -> bool:
        """Whether this party's specifications must come from `specifications`."""
        return self._specification_budget is not None

    def specifications(
        self,
        groups: Sequence[Floats],
        size: int,
        gamma: float,
        rng: np.random.Generator,
        columns: Sequence[str] | None = None,
    ) -> list[Specification]:
        """A private specification for each group of rows, for the whole budget.

        No row may be in two groups. Each row's group, and so each group's size, is taken as public: the
        guarantee is for replacing a row within its group. That changes one group, so they share one cost.
        """
        if self._specification_budget is None:
            raise ValueError("privacy.specification_epsilon is not set.")
        mu = self._specification_budget.spend(1.0)
        return [
            Specification(*fit_points(embed(X, gamma, mu, rng), size, rng), gamma, columns) for X in groups
        ]

    def visit(self, rows: int, gamma: float, rng: np.random.Generator) -> VisitNoise:
        """The noise for one query. Raises `BudgetSpent` once the budget's visits are used."""
        if self._weights_budget is None:
            return VisitNoise()
        return GaussianVisitNoise(rows, gamma, self._weights_budget.spend(1 / self._visits), rng)

    def allow_anchors(self, offered: int) -> int:
        """How many of these new anchors the user answers. They count against the cap from now on."""
        cap = self._settings.max_anchors
        allowed = offered if cap is None else min(offered, cap - self._anchors_answered)
        self._anchors_answered += allowed
        return allowed

    def may_send(self, model: Model, X: Floats) -> bool:
        """Whether the model may leave a party that has seen the rows `X`."""
        return not (self._settings.refuse_rows_in_models and len(RowFinder(X).inside(model.tensors())))

    def shareable(self, X: Floats, ids: Ints) -> NDArray[np.bool_]:
        """Which of a peer's rows may go in a triple."""
        withheld = np.isin(ids, self._settings.withhold_rows)
        if outliers := math.ceil(round(self._settings.withhold_outliers * len(X), 9)):
            reference = np.arange(0, len(X), math.ceil(len(X) / _REFERENCE_ROWS))
            loneliest = np.argsort(-isolation(X, reference), kind="stable")
            withheld[loneliest[:outliers]] = True
        if withheld.any():
            # A row's twin would give it away just as well.
            _, twins = np.unique(X + 0.0, axis=0, return_inverse=True)
            withheld = np.isin(twins, twins[withheld])
        return ~withheld


def _budget(epsilon: float | None, delta: float) -> Accountant | None:
    return None if epsilon is None else Accountant(epsilon, delta)

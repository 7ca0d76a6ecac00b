"""What a party may do to give away less: the `[privacy]` table, and the one object that applies it."""

import copy
import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from wareyard.base import Floats, Ints, Settings, stream
from wareyard.errors import InputError
from wareyard.methods.privacy.copies import RowFinder, isolation
from wareyard.methods.privacy.curator import Curator
from wareyard.methods.privacy.gaussian import Accountant
from wareyard.methods.privacy.specification import embed, fit_points
from wareyard.methods.privacy.synthetic import synthesise
from wareyard.methods.privacy.weights import PrivateEmbedding
from wareyard.methods.rkme.specification import Specification
from wareyard.models.model import Model

Epsilon = Annotated[float, Meta(ge=0.001, le=1000)]
_REFERENCE_ROWS = 2000
SPECIFICATION_SHARE = 0.2
"""Of a developer's `privacy.epsilon`, in μ². Its submissions share the rest."""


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
    epsilon: Epsilon | None = None
    submissions: Annotated[int, Meta(ge=1, le=50)] | None = None
    planted: Annotated[int, Meta(ge=0, le=1000)] = 0

    def __post_init__(self) -> None:
        for key in ("specification_epsilon", "weights_epsilon"):
            if self.epsilon is not None and getattr(self, key) is not None:
                raise InputError(f"privacy.epsilon covers all that a party publishes. Remove privacy.{key}.")

    @property
    def budgets(self) -> dict[str, float]:
        """Each ε that is set, by its key."""
        keys = ("epsilon", "specification_epsilon", "weights_epsilon")
        return {key: epsilon for key in keys if (epsilon := getattr(self, key)) is not None}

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
        if self.submissions and (self.epsilon is None or kind == "hmr"):
            notes.append("privacy.submissions has no effect: it divides a developer's privacy.epsilon.")
        if self.epsilon is not None:
            notes += [
                f"privacy.{key} has no effect with privacy.epsilon, under which no row leaves its owner."
                for key in ("refuse_rows_in_models", "withhold_rows", "withhold_outliers")
                if getattr(self, key)
            ]
        return notes


class Defences:
    """One party's defences. It holds the party's budgets, so it must live as long as the party does."""

    def __init__(
        self, settings: PrivacySettings, planned_visits: int = 1, developer: bool = False, spent: float = 0.0
    ) -> None:
        """A user's budget is divided among its `planned_visits`, unless `privacy.visits` says otherwise.

        `spent` is the share of a `developer`'s budget that it spent on the market in earlier runs.
        """
        self._settings = settings
        self._visits = settings.visits or planned_visits
        self._for_specification = SPECIFICATION_SHARE if developer and settings.epsilon else 1.0
        self._budgets = {
            key: Accountant(each, settings.delta, spent) for key, each in settings.budgets.items()
        }
        self._anchors_answered = 0
        self._stood_in = False
        self.spending: dict[str, float] = {}  # in this run: μ², by what it was spent on

    def copy(self) -> "Defences":
        """With budgets of its own, spent as far as these are."""
        other = copy.copy(self)
        other._budgets, other.spending = copy.deepcopy(self._budgets), self.spending.copy()
        return other

    @property
    def spent(self) -> float:
        """The share of `privacy.epsilon`, in all runs."""
        return self._budgets["epsilon"].spent

    def buy(self, share: float, purpose: str) -> float:
        """The μ that this share of a budget pays for. Raises `BudgetSpent` if less is left."""
        if (budget := self._budget(purpose)) is None:
            raise ValueError(f"No ε is set for {purpose}.")
        mu = budget.spend(share)
        self.spending[purpose] = self.spending.get(purpose, 0.0) + mu**2
        return mu

    def curator(self, share: float, purpose: str, seed: int) -> Curator:
        """Its noise depends on what is spent so far, so that no two purchases share any."""
        rng = stream(seed, purpose, repr(self.spent))
        return Curator(self.buy(share, purpose), rng)

    def affords(self, share: float, specification: bool) -> bool:
        """Whether this share is left, and with it enough for a `specification`."""
        budget = self._budget("specification")
        return budget is None or budget.affords(share + specification * self._for_specification)

    def stand_ins(self, X: Floats, y: Ints, classes: int, gamma: float, seed: int) -> tuple[Floats, Ints]:
        """Rows to use in place of these, for the whole budget. What is made of them needs no more noise."""
        curator, self._stood_in = self.curator(1.0, "stand-ins", seed), True
        return synthesise(X, y, classes, gamma**-0.5, curator, stream(seed, "draws"))

    @property
    def private_specifications(self) -> bool:
        """Whether this party's specifications must come from `specifications`."""
        return self._budget("specification") is not None and not self._stood_in

    def specifications(
        self,
        groups: Sequence[Floats],
        size: int,
        gamma: float,
        rng: np.random.Generator,
        columns: Sequence[str] | None = None,
    ) -> list[Specification]:
        """A private specification for each group of rows.

        No row may be in two groups. Each row's group, and so each group's size, is taken as public: the
        guarantee is for replacing a row within its group. That changes one group, so they share one cost.
        """
        mu = self.buy(self._for_specification, "specification")
        return [
            Specification(*fit_points(embed(X, gamma, mu, rng), size, rng), gamma, columns) for X in groups
        ]

    def visit(self, X: Floats, gamma: float, rng: np.random.Generator) -> PrivateEmbedding | None:
        """The rows as one query sees them, if it needs noise. Raises `BudgetSpent` after the last visit."""
        if self._budget("weights") is None:
            return None
        return PrivateEmbedding(X, gamma, self.buy(1 / self._visits, "weights"), rng)

    def allow_anchors(self, offered: int) -> int:
        """How many of these new anchors the user answers. They count against the cap from now on."""
        cap = self._settings.max_anchors
        allowed = offered if cap is None else min(offered, cap - self._anchors_answered)
        self._anchors_answered += allowed
        return allowed

    def may_send(self, model: Model, X: Floats) -> bool:
        """Whether the model may leave a party that has seen the rows `X`."""
        # Under `privacy.epsilon` the decision itself would be a release that nothing pays for.
        search = self._settings.refuse_rows_in_models and self._settings.epsilon is None
        return not (search and len(RowFinder(X).inside(model.tensors())))

    def shareable(self, X: Floats, ids: Ints) -> NDArray[np.bool_]:
        """Which of a peer's rows may go in a triple."""
        if self._stood_in:
            return np.ones(len(X), bool)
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

    def _budget(self, purpose: str) -> Accountant | None:
        return self._budgets.get("epsilon") or self._budgets.get(f"{purpose}_epsilon")

"""A market's cast: one market, a developer for each part, and the users. Each gets its own rows only."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wareyard.base import stream
from wareyard.errors import InputError
from wareyard.market.market import METHODS, Market
from wareyard.market.probing import ProbingMarket
from wareyard.models.learners import resolve
from wareyard.parties.choosing import KnownLabels
from wareyard.parties.defences import Defences
from wareyard.parties.developer import Developer
from wareyard.parties.labelling import Forged, FromRows, Labeller
from wareyard.parties.recipes import ModelRecipe, SpecificationRecipe, seed_for
from wareyard.parties.user import User
from wareyard.protocol.market_terms import Terms
from wareyard.protocol.party import Party
from wareyard.protocol.reader import Trace
from wareyard.scenarios.data.dataset import Dataset, Part, Rows
from wareyard.scenarios.market_scores import score_market
from wareyard.scenarios.study import Scores

if TYPE_CHECKING:
    from wareyard.scenarios.schema import Scenario


def developer_name(part: str) -> str:
    return f"developer:{part}"


def user_name(user: str) -> str:
    return f"user:{user}"


class MarketStudy:
    """Runs the scenario's method and `random`, or with `compare` every method, each in a lane of its own."""

    def __init__(self, scenario: "Scenario", dataset: Dataset, compare: bool) -> None:
        self._scenario, self._dataset = scenario, dataset
        market, schema = scenario.market, dataset.schema
        self.lanes = list(dict.fromkeys([market.method, *(METHODS if compare else ["random"])]))
        self.terms = Terms(
            schema.columns,
            len(schema.classes) if schema.task == "classification" else None,
            scenario.specification.gamma or schema.gamma,
            scenario.specification,
            market.precision,
            market.compress,
            market.sparse_weights,
            market.models,
            math.inf if scenario.budget.delivery.bytes is None else scenario.budget.delivery.bytes,
        )
        kept = self._kept()
        self._poor, self._false = (
            self._drawn("poor", scenario.developers.poor),
            self._drawn("false", scenario.developers.false_specifications),
        )
        self.developers = [
            self._developer(place, part, kept[place]) for place, part in enumerate(dataset.parts)
        ]
        users = [self._user(place, name, rows) for place, (name, rows) in enumerate(dataset.users)]
        self.parties: list[Party] = [
            (ProbingMarket if market.probes else Market)(self.terms, market, scenario.seed),
            *self.developers,
            *users,
        ]

    def score(self, outcomes: Mapping[str, Mapping[str, Any]], trace: Trace) -> Scores:
        users = {user_name(name): rows for name, rows in self._dataset.users}
        return score_market(
            outcomes, trace, users, self.terms.classifying, self._scenario.users.known_labels > 0
        )

    def uploading_lanes(self) -> list[str]:
        """Those in which a user opens with its own specification."""
        return [lane for lane, method in METHODS.items() if method.uploads(self._scenario.market)]

    def _kept(self) -> NDArray[np.bool_]:
        """`market.ratio`, by part and learner. A smaller market lies within every larger one of its seed."""
        scenario = self._scenario
        shape = len(self._dataset.parts), len(scenario.developers.learners)
        order = stream(scenario.seed, "ratio").permutation(shape[0] * shape[1])
        return order.reshape(shape) < max(1, round(scenario.market.ratio * len(order)))

    def _drawn(self, name: str, share: float) -> set[int]:
        """The places of this share of the developers."""
        order = stream(self._scenario.seed, "bad developers", name).permutation(len(self._dataset.parts))
        return set(order[: round(share * len(order))].tolist())

    def _developer(self, place: int, part: Part, kept: NDArray[np.bool_]) -> Developer:
        scenario, rows = self._scenario, part.train
        rng = stream(scenario.seed, "bad developer", place)
        taught = rng.permutation(rows.y) if place in self._poor else rows.y
        recipes = [
            ModelRecipe(
                resolve(learner),
                rows.X,
                taught,
                self.terms.classes,
                seed_for(scenario.seed, "learner", place, nth),
            )
            for nth, learner in enumerate(scenario.developers.learners)
            if kept[nth]
        ]
        description, defences = self._description("developer", place, rows), Defences(scenario.privacy)
        if not description.has_enough_rows(defences):
            raise InputError(
                f"Part {part.name!r} has {len(rows)} training rows, and specification.min_rows_per_point is "
                f"{scenario.specification.min_rows_per_point}. Raise data.min_rows to leave such parts out."
            )
        labeller: Labeller = FromRows(rows.X, rows.y, self.terms.classes)
        if place in self._false and (others := [each for each in self._dataset.parts if each is not part]):
            # The worst case for the market: the liar knows another part's rows, though not their labels.
            description = self._description("developer", place, others[rng.integers(len(others))].train)
            labeller = Forged(self.terms.classifying)
        name = developer_name(part.name)
        return Developer(
            name, recipes, description, self.terms, defences, labeller if scenario.developers.labels else None
        )

    def _user(self, place: int, name: str, rows: Rows) -> User:
        scenario = self._scenario
        uploads_in = self.uploading_lanes()
        description, defences = (
            self._description("user", place, rows),
            Defences(scenario.privacy, scenario.users.visits),
        )
        known = stream(scenario.seed, "labelled rows", place).permutation(len(rows))[
            : scenario.users.known_labels
        ]
        labels = KnownLabels(known, rows.y[known])
        return User(user_name(name), description, self.terms, scenario.users, defences, uploads_in, labels)

    def _description(self, role: str, place: int, rows: Rows) -> SpecificationRecipe:
        seed = seed_for(self._scenario.seed, "specification", role, place)
        return SpecificationRecipe(rows.X, self._scenario.specification, self.terms.gamma, seed)

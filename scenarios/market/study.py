"""A market's cast: one market, a developer for each part, and the users. Each gets its own rows only."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wareyard.base import stream
from wareyard.errors import InputError
from wareyard.folders import RunFolder
from wareyard.market.market import METHODS, Market
from wareyard.market.search.probes import ProbingMarket
from wareyard.models.training.learners import resolve
from wareyard.parties.defences import Defences
from wareyard.parties.developer.developer import Developer
from wareyard.parties.developer.labelling import Forged, FromRows, Labeller
from wareyard.parties.recipes import ModelRecipe, SpecificationRecipe, seed_for
from wareyard.parties.user.sketch import KnownLabels
from wareyard.parties.user.user import User
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.party import Party
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset, PartRows, Rows
from wareyard.scenarios.market.saved import RunStore, check_agreement, heading_of, keeping, open_store
from wareyard.scenarios.market.scores import score_market
from wareyard.scenarios.study import Scores


def developer_name(part: str) -> str:
    return f"developer:{part}"


def user_name(user: str) -> str:
    return f"user:{user}"


class MarketStudy:
    """Runs the scenario's method and `random`, or with `compare` every method, each in a lane of its own."""

    def __init__(self, scenario: Scenario, dataset: Dataset, compare: bool) -> None:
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
        self.notes: list[str] = []
        self._heading = heading_of(scenario, dataset)
        self._listed = self._already_listed(Path(market.load)) if market.load else set()
        self._moves = scenario.evolution.moves(len(dataset.parts), scenario.seed)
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

    def open_store(self, folder: RunFolder) -> AbstractContextManager[RunStore]:
        return keeping(folder, self._heading, self._scenario.market.load)

    def score(self, outcomes: Mapping[str, Mapping[str, Any]], trace: Trace) -> Scores:
        users = {user_name(name): rows for name, rows in self._dataset.users}
        return score_market(outcomes, trace, users, self.terms.classifying, self._scenario)

    def uploading_lanes(self) -> list[str]:
        """Those in which a user opens with its own specification."""
        return [lane for lane, method in METHODS.items() if method.uploads(self._scenario.market)]

    def _already_listed(self, saved: Path) -> set[str]:
        """The developers who have already submitted to the saved market. One who withdrew stays away."""
        with closing(open_store(saved)) as store:
            check_agreement(store, self._heading, self._scenario)
            heading, held, gone = store.heading, store.developers(), store.developers(withdrawn=True)
        ours = {developer_name(part.name) for part in self._dataset.parts}
        listed = ours & (held | gone)
        self.notes.append(
            f"The saved market has {len(held):,} developers, and gives this run its columns' encoding. "
            f"Of this run's {len(ours):,}, {len(ours & held):,} are in it and {len(listed - held):,} have "
            f"withdrawn. Only the other {len(ours - listed):,} submit in the set-up, so market.ratio, "
            "market.screen and [developers] leave what is saved as it is."
        )
        if heading.fingerprint != self._heading.fingerprint:
            self.notes.append(
                "It was made from other rows, or from another split of them. If its models were trained on "
                "rows that users now hold, the losses are too low."
            )
        return listed

    def _kept(self) -> NDArray[np.bool_]:
        """The models that are trained, by part and learner.

        `developers.shares` deals the learners round the developers, so each gets about as many. Under
        `market.ratio`, a smaller market lies within every larger one of its seed.
        """
        scenario, parts = self._scenario, len(self._dataset.parts)
        dealt = np.ones((parts, len(scenario.developers.learners)), bool)
        seats, turn = stream(scenario.seed, "shares").permutation(parts), 0
        for nth, share in enumerate(scenario.developers.shares):
            count = max(1, round(share * parts))
            dealt[:, nth] = (seats - turn) % parts < count
            turn += count
        order = stream(scenario.seed, "ratio").permutation(int(dealt.sum()))
        dealt[dealt.copy()] = order < max(1, round(scenario.market.ratio * len(order)))
        return dealt

    def _drawn(self, name: str, share: float) -> set[int]:
        """The places of this share of the developers."""
        order = stream(self._scenario.seed, "bad developers", name).permutation(len(self._dataset.parts))
        return set(order[: round(share * len(order))].tolist())

    def _developer(self, place: int, part: PartRows, kept: NDArray[np.bool_]) -> Developer:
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
        if place in self._false and (others := len(self._dataset.parts) - 1):
            # The worst case for the market: the liar knows another part's rows, though not their labels.
            victim = int(rng.integers(others))
            described = self._dataset.parts[victim + (victim >= place)].train
            description = self._description("developer", place, described)
            labeller = Forged(self.terms.classifying)
        name = developer_name(part.name)
        labels = labeller if scenario.developers.labels else None
        move, listed = self._moves.get(place), name in self._listed
        return Developer(name, recipes, description, self.terms, defences, labels, move, listed)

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
        times = scenario.evolution.visit_times(place, scenario.users.visits, scenario.seed)
        settings = scenario.users
        return User(user_name(name), description, self.terms, settings, defences, uploads_in, labels, times)

    def _description(self, role: str, place: int, rows: Rows) -> SpecificationRecipe:
        seed = seed_for(self._scenario.seed, "specification", role, place)
        return SpecificationRecipe(rows.X, self._scenario.specification, self.terms.gamma, seed)

"""A market's cast: one market, a developer for each part, and the users. Each gets its own rows only."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from wareyard.base import stream
from wareyard.errors import InputError, suggest
from wareyard.folders import RunFolder
from wareyard.market.home import MarketHome
from wareyard.market.registrar import Inventory, Listing
from wareyard.market.storage.database import Store
from wareyard.methods.privacy.gaussian import mu_of
from wareyard.methods.rkme.specification import Specification
from wareyard.models.training.learners import resolve
from wareyard.parties.defences import Defences
from wareyard.parties.developer.developer import DeveloperParty
from wareyard.parties.developer.home import DeveloperHome
from wareyard.parties.developer.labelling import Forged, FromRows, Labeller
from wareyard.parties.developer.private import Instalment
from wareyard.parties.recipes import ModelRecipe, SpecificationRecipe, seed_for
from wareyard.parties.user.home import KnownLabels, UserHome
from wareyard.parties.user.user import Answer
from wareyard.protocol.definition import Lane, Protocol
from wareyard.protocol.messages.parts import SpecPart
from wareyard.protocol.party import Home, Party
from wareyard.protocol.roster import SETUP, matching
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.tasks import HERE, Tasks
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset, PartRows, Rows
from wareyard.scenarios.data.notes import count, some
from wareyard.scenarios.data.rows import joined, without_copies
from wareyard.scenarios.guarantee import guarantee
from wareyard.scenarios.market.baselines import fedavg
from wareyard.scenarios.market.history import MarketHistory
from wareyard.scenarios.market.kept import write_predictions, write_split
from wareyard.scenarios.market.metrics import Metric
from wareyard.scenarios.market.panel import Panel
from wareyard.scenarios.market.protocols import Submission, WithProbes, WithTeams, searches
from wareyard.scenarios.market.saved import (
    RunStore,
    check_agreement,
    heading_of,
    keeping,
    open_store,
    record_spending,
)
from wareyard.scenarios.market.scores import MarketScorer
from wareyard.scenarios.market.tags import tags_by_part
from wareyard.scenarios.market.teams import team_figures, team_rows, team_terms
from wareyard.scenarios.planting import real
from wareyard.scenarios.plugins.code import Plugins
from wareyard.scenarios.plugins.method import CUSTOM_LANE, search_by
from wareyard.scenarios.plugins.parties import Revised
from wareyard.scenarios.plugins.protocol import OwnProtocol
from wareyard.scenarios.study import Outcomes, Scores, Study, spending_in


def developer_name(part: str) -> str:
    return f"developer:{part}"


def user_name(user: str) -> str:
    return f"user:{user}"


def taking_part(scenario: Scenario, dataset: Dataset) -> dict[int, PartRows]:
    """The developers that `developers.ratio` leaves, by place. A smaller share lies within a larger one."""
    order = stream(scenario.seed, "developers").permutation(len(dataset.parts))
    places = order[: max(1, round(scenario.developers.ratio * len(order)))]
    return {place: dataset.parts[place] for place in sorted(places.tolist())}


class MarketStudy(Study):
    """The scenario's method runs beside the default and `random`, or with `compare` beside every other."""

    result_types = Answer, Inventory, Listing

    def __init__(
        self,
        scenario: Scenario,
        dataset: Dataset,
        plugins: Plugins,
        compare: bool,
        baselines: bool,
        metric: Metric,
    ) -> None:
        super().__init__(scenario, dataset, plugins)
        market, self._baselines = scenario.market, baselines
        self._check_known_labels()
        holders = (*(part.train for part in dataset.parts), *(rows for _, rows in dataset.users))
        if market.method == "hmr" and any(rows.lacks for rows in holders):
            raise InputError(
                'With market.method = "hmr", developers run each other\'s models, so all parties need the '
                "same columns. Choose another method, or list the columns that differ in data.drop."
            )
        self._panel = self._make_panel(metric)
        self._parts = taking_part(scenario, dataset)
        self._tags = tags_by_part(scenario, [part.name for part in dataset.parts])
        self._heading = heading_of(scenario, dataset)
        self._moves = scenario.evolution.moves(len(dataset.parts), scenario.seed)
        if self._budget:
            gaps = tuple(guarantee(scenario, dataset.schema)["not_covered"])
            self._heading = msgspec.structs.replace(self._heading, not_covered=gaps)
        self._published: dict[str, Specification] = {}
        self._listed = self._already_listed(Path(market.load)) if market.load else set()
        kept = self._kept()
        self._poor, self._false = (
            self._drawn("poor", scenario.developers.poor),
            self._drawn("false", scenario.developers.false_specifications),
        )
        self.homes += [
            self.server("market", "market"),
            *(self._developer(place, part, kept[place]) for place, part in self._parts.items()),
            *(self._user(place, name, rows) for place, (name, rows) in enumerate(dataset.users)),
        ]
        self._note_spent_budgets()
        self.lanes += [Lane(SETUP, self._revised(Submission()), stored=True), *self._searches(compare)]
        self._own_search = self.lanes[1].name
        if "protocol" in plugins:
            self.add_protocol(OwnProtocol(plugins["protocol"]), 1)
        if baselines:
            self.add_protocol(fedavg(scenario, self.terms), len(self.lanes))

    def add_protocol(self, protocol: OwnProtocol, place: int) -> None:
        super().add_protocol(protocol, place)
        market, name = self.scenario.market, protocol.name
        if self.scenario.evolution.active and not issubclass(
            protocol.roles.get("developer", Party), DeveloperParty
        ):
            self.notes.append(f"In the lane {name}, no developer arrives, replaces or withdraws.")
        if place == 1 and (market.probes or market.method == "hmr"):
            self.notes.append(f"Probes and teams act in the lane {self._own_search}, and not in {name}.")

    def server(self, name: str, role: str) -> Home:
        if role != "market":
            return super().server(name, role)
        return MarketHome(self.terms, self.scenario.market, self.scenario.seed, name)

    def open_store(self, folder: RunFolder) -> AbstractContextManager[RunStore]:
        spenders = [home.name for home in self.homes if home.role == "developer" and self._budget]
        return keeping(folder, self._heading, self.scenario.market.load, spenders)

    def earlier_spending(self) -> dict[str, float]:
        return {name: share * self._budget for name, share in self._heading.spent.items()}

    def earlier_gaps(self) -> tuple[str, ...]:
        return self._heading.not_covered

    @property
    def _budget(self) -> float:
        """The μ² that a developer has for its submissions, or 0 if they are not private."""
        privacy = self.scenario.privacy
        epsilon = privacy.epsilon or privacy.specification_epsilon
        return mu_of(epsilon, privacy.delta) ** 2 if epsilon else 0.0

    def score(
        self, outcomes: Outcomes, trace: Trace, folder: RunFolder | None = None, tasks: Tasks = HERE
    ) -> Scores:
        history = MarketHistory(outcomes, trace, self._own_search)
        scorer = MarketScorer(self.scenario, self._panel, history, outcomes, trace, self.terms, tasks)
        developers = {developer_name(part.name): part.train for part in self._parts.values()}
        if self._baselines:
            scorer.add_baselines(joined(without_copies(list(developers.values()))))
        summary, details = scorer.scores()
        if folder:
            write_split(
                folder, self.dataset, {name: real(rows) for name, rows in developers.items()}, self._panel
            )
            write_predictions(folder, self.dataset, self._panel, scorer.guesses)
        if folder and self._budget:
            spent = self.spent(outcomes, self._own_search)
            record_spending(
                folder, {name: min(spent.get(name, 0.0) / self._budget, 1.0) for name in developers}
            )
        self._note_silent_developers(outcomes)
        teams = team_figures(trace, self._own_search) if self.scenario.market.method == "hmr" else {}
        if teams:
            details["team_rows"] = team_rows(trace, self._own_search, developers)
        return Scores(summary | teams | self.privacy(outcomes), details)

    def _make_panel(self, metric: Metric) -> Panel:
        scenario, users = self.scenario, {user_name(name): rows for name, rows in self.dataset.users}
        labels = scenario.users.known_labels
        known = {
            name: stream(scenario.seed, "labelled rows", place).permutation(len(rows))[:labels]
            for place, (name, rows) in enumerate(users.items())
        }
        panel = Panel(self.dataset, users, known, metric)
        if panel.undefined:
            cause = ", whose scored rows have one class" * (metric.name == "auc")
            self._note(
                f"The metric {metric.label} is undefined for {count(len(panel.undefined), 'user')}{cause}. "
                f"Every mean loss leaves them out: {some(panel.undefined)}."
            )
        return panel

    def _check_known_labels(self) -> None:
        """Labels help only with a user's other rows."""
        known, users = self.scenario.users.known_labels, self.dataset.users
        small = [name for name, rows in users if len(rows) <= known]
        if len(small) == len(users):
            raise InputError(
                f"users.known_labels is {known:,}, and no user has more than "
                f"{max(len(rows) for _, rows in users):,} rows, so none would be left to predict. Lower it."
            )
        if small:
            self._note(
                f"users.known_labels covers every row of {count(len(small), 'user')}, whose labelled loss is "
                f"therefore that without labels: {some(small)}."
            )

    def _searches(self, compare: bool) -> Iterator[Lane]:
        """A custom method comes first. Only the first search probes, and only it is stored."""
        market, known = self.scenario.market, searches(self.scenario.market.upload)
        protocols: dict[str, Protocol] = (
            {CUSTOM_LANE: search_by(self.plugins["method"])} if "method" in self.plugins else {}
        )
        names = [market.method, *(known if compare else ["default", "random"])]
        protocols |= {name: known.get(name, known["default"]) for name in names}
        teams = team_terms(self.scenario, self.dataset) if market.method == "hmr" else None
        for place, (name, search) in enumerate(protocols.items()):
            protocol = self._revised(WithProbes(search) if market.probes and not place else search)
            yield Lane(
                name, WithTeams(protocol, teams) if teams and name not in known else protocol, not place
            )

    def _revised(self, protocol: Protocol) -> Protocol:
        for role in (role for role in ("developer", "user") if role in self.plugins):
            names, patterns = (
                [home.name for home in self.homes if home.role == role],
                self.scenario.plugins.parties,
            )
            if not (chosen := matching(patterns, names)):
                raise InputError(f"plugins.parties matches no {role}. {suggest(patterns[0], names)}")
            protocol = Revised(protocol, self.plugins[role], [names[place] for place in chosen])
        return protocol

    def _already_listed(self, saved: Path) -> set[str]:
        """The developers who have already submitted to the saved market. One who withdrew stays away."""
        with closing(open_store(saved)) as store:
            check_agreement(store, self._heading, self.scenario)
            heading, held, gone = store.heading, store.developers(), store.developers(withdrawn=True)
            if self._budget:
                self._recall_spending(store, held | gone)
        ours = {developer_name(part.name) for part in self._parts.values()}
        listed = ours & (held | gone)
        self.notes.append(
            f"The saved market has {len(held):,} developers, and gives this run its columns' encoding. "
            "No other column is read. "
            f"Of this run's {len(ours):,}, {len(ours & held):,} are in it and {len(listed - held):,} have "
            f"withdrawn. Only the other {len(ours - listed):,} submit in the set-up, so market.ratio, "
            "market.screen and [developers] leave what is saved as it is."
        )
        if heading.spent and not self._budget:
            self.notes.append(
                "It was filled under an ε that this run does not set. What developers submit now is not "
                "private, and the market that this run leaves has no guarantee."
            )
        if heading.fingerprint != self._heading.fingerprint:
            self.notes.append(
                "It was made from other rows, or from another split of them. If its models were trained on "
                "rows that users now hold, the losses are too low."
            )
        return listed

    def _recall_spending(self, store: Store, submitters: set[str]) -> None:
        """What each developer has spent, and the specifications that those who move have already paid for."""
        spent = dict.fromkeys(sorted(submitters), 1.0) | store.heading.spent
        gaps = tuple(dict.fromkeys([*self._heading.not_covered, *store.heading.not_covered]))
        self._heading = msgspec.structs.replace(self._heading, spent=spent, not_covered=gaps)
        for place in self._moves:
            if data := store.specification(name := developer_name(self.dataset.parts[place].name)):
                self._published[name] = SpecPart(data).specification

    def _note_spent_budgets(self) -> None:
        homes = (home for home in self.homes if isinstance(home, DeveloperHome))
        submitting = (h for h in homes if not h.listed or (h.move and h.move.kind != "withdraw"))
        if spent := [home.name for home in submitting if not home.can_submit()]:
            self._note(
                f"Earlier runs left {count(len(spent), 'developer')} too little privacy to submit again: "
                f"{some(spent)}. In the first run, privacy.submissions keeps some of privacy.epsilon back."
            )

    def _note_silent_developers(self, outcomes: Outcomes) -> None:
        spending = spending_in(outcomes, self._own_search)
        tried = (name for name, on in spending.items() if "models" in on and name not in self._published)
        if silent := [name for name in tried if "specification" not in spending[name]]:
            self._note(
                f"{count(len(silent), 'developer')} submitted nothing, having too few rows to find the "
                f"target's scale within privacy.epsilon: {some(silent)}."
            )

    def _kept(self) -> NDArray[np.bool_]:
        """The models that are trained, by part and learner.

        `developers.shares` deals the learners round the developers, so each gets about as many. Under
        `market.ratio`, a smaller market lies within every larger one of its seed.
        """
        scenario, parts = self.scenario, len(self.dataset.parts)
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
        order = stream(self.scenario.seed, "bad developers", name).permutation(len(self.dataset.parts))
        return set(order[: round(share * len(order))].tolist())

    def _developer(self, place: int, part: PartRows, kept: NDArray[np.bool_]) -> DeveloperHome:
        scenario, rows = self.scenario, part.train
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
        name, privacy = developer_name(part.name), scenario.privacy
        description, spent = self._description("developer", place, rows), self._heading.spent.get(name, 0.0)
        defences = Defences(privacy, developer=True, spent=spent)
        if not description.has_enough_rows(defences):
            raise InputError(
                f"Part {part.name!r} has {len(rows)} training rows, and specification.min_rows_per_point is "
                f"{scenario.specification.min_rows_per_point}. Raise data.min_rows to leave such parts out."
            )
        labeller: Labeller = FromRows(rows.X, rows.y, self.terms.classes)
        if place in self._false and (others := len(self.dataset.parts) - 1):
            # The worst case for the market: the liar knows another part's rows, though not their labels.
            victim = int(rng.integers(others))
            described = self.dataset.parts[victim + (victim >= place)].train
            description = self._description("developer", place, described)
            labeller = Forged(self.terms.classifying)
        labels = labeller if scenario.developers.labels else None
        move, listed = self._moves.get(place), name in self._listed
        own, instalment = (rows.X, rows.y, rows.ids), None
        if privacy.epsilon is not None:
            planned = privacy.submissions or 1 + bool(move and move.kind == "replace" and not listed)
            instalment = Instalment.of(
                planned, isinstance(labels, FromRows), self.dataset.schema.gamma, spent
            )
        published = self._published.get(name)
        return DeveloperHome(
            name,
            self.terms,
            own,
            description,
            defences,
            recipes,
            labels,
            move,
            listed,
            instalment,
            published,
            rows.lacks,
            self._tags[place],
        )

    def _user(self, place: int, name: str, rows: Rows) -> UserHome:
        scenario = self.scenario
        description, defences = (
            self._description("user", place, rows),
            Defences(scenario.privacy, scenario.users.visits),
        )
        known = self._panel.known[user_name(name)]
        labels = KnownLabels(known, rows.y[known])
        times = scenario.evolution.visit_times(place, scenario.users.visits, scenario.seed)
        return UserHome(
            user_name(name),
            self.terms,
            description,
            defences,
            scenario.users,
            labels,
            times,
            rows.lacks,
            rows.own,
        )

    def _description(self, role: str, place: int, rows: Rows) -> SpecificationRecipe:
        seed = seed_for(self.scenario.seed, "specification", role, place)
        return SpecificationRecipe(rows.X, self.scenario.specification, self.terms.gamma, seed)

"""Scores a market run. A user without a model is scored as by a blind pick, so refusing gains nothing."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np

from wareyard.base import Floats, stream
from wareyard.parties.recipes import seed_for
from wareyard.parties.user.user import Answer
from wareyard.protocol.messages.coverage import tag_code
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.tasks import HERE, Tasks
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Rows
from wareyard.scenarios.market.baselines import average, best_constant, pooled
from wareyard.scenarios.market.history import MarketHistory
from wareyard.scenarios.market.metrics import Predicted
from wareyard.scenarios.market.oracle import loss_table
from wareyard.scenarios.market.own_labels import from_own_labels
from wareyard.scenarios.market.panel import ByUser, Guess, Panel
from wareyard.scenarios.market.queries import Costs, Row, endings, estimates, told
from wareyard.scenarios.market.views import SeenLosses, by_columns
from wareyard.scenarios.study import Outcomes, Scores

# Outside the oracle's sample, a blind pick's loss is the mean over so many models, drawn at random.
_BLIND_MODELS = 256
_EVENTS = ("arrived", "replaced", "withdrawn", "rebuilds")
_PREDICTIONS = {
    "loss": attrgetter("predictions", "shares"),
    "loss_single": attrgetter("alone", "alone_shares"),
    "loss_labelled": attrgetter("informed", "informed_shares"),
}
# The three ways to use or ignore a few labels, and whose predictions each is.
_FEW_LABELS = {"market": "default-labelled", "alone": "own-labels", "blind": "default"}


class MarketScorer:
    """Scores the lanes when it is made. `guesses` has each method's last predictions, by user."""

    def __init__(
        self,
        scenario: Scenario,
        panel: Panel,
        history: MarketHistory,
        outcomes: Outcomes,
        trace: Trace,
        terms: Terms,
        tasks: Tasks = HERE,
    ) -> None:
        self._scenario, self._panel, self._history, self._tasks = scenario, panel, history, tasks
        tags = frozenset(map(tag_code, scenario.users.tags))
        self._seen = SeenLosses(history, terms, tags, panel.metric) if history.own.specifications else None
        self._lanes = [lane for lane in outcomes if lane != SETUP]
        names = list(panel.users)
        drawn = (names[place] for place in stream(scenario.seed, "oracle").permutation(len(names)))
        self._sample = set([name for name in drawn if name in panel.scored][: scenario.users.oracle])
        unserved = {
            name
            for name in panel.scored
            for lane in self._lanes
            if any(answer.alone is None for answer in outcomes[lane][name][:1])
        }
        self._users = self._user_rows(unserved)
        self.guesses: dict[str, dict[str, Guess]] = {}
        tasks.progress.stage("Scoring the queries", len(self._lanes) * len(names))
        costs = Costs(outcomes, trace)
        self._queries = {lane: self._score_lane(lane, outcomes[lane], costs) for lane in self._lanes}
        self._baselines: list[str] = []
        self._facts: dict[str, Any] = {}  # about the baselines, for the details
        self._few_labels: dict[str, ByUser] = {}

    def add_baselines(self, training: Rows) -> None:
        """`training` has the rows of all the developers who take part."""
        scenario, users, metric = self._scenario, self._panel.users, self._panel.metric
        self._tasks.progress.stage("Scoring the baselines")
        constant = best_constant(training.y, metric)
        count, means = average(self._history, users, metric.classes, stream(scenario.seed, "average"))
        self._facts["averaged_models"] = count
        baselines = {
            "pooled": self._pooled(training),
            "average": means,
            "constant": {name: constant.take(np.zeros(len(rows), int)) for name, rows in users.items()},
        }
        for baseline, by_user in baselines.items():
            self._add(baseline, {name: Guess(predicted) for name, predicted in by_user.items()})
        if self._panel.unknown:
            self._add_own_labels()

    def scores(self) -> Scores:
        panel, history, queries = self._panel, self._history, self._queries
        by_visit = self._by_visit(panel.scored)
        summary: dict[str, Any] = {
            "learnwares": history.held,
            "metric": panel.metric.label,
            "undefined_users": len(panel.undefined),
            "loss": {name: losses[-1] for name, losses in by_visit.items()}
            | {name: _mean(self._users.values(), name) for name in (*self._baselines, "oracle")},
            "query_bytes": {lane: _mean(queries[lane], "query_bytes") for lane in queries},
            "delivery_bytes": {lane: _mean(queries[lane], "delivery_bytes") for lane in queries},
            "query_seconds": {lane: _mean(queries[lane], "seconds") for lane in queries},
            "queries": {lane: endings(queries[lane]) for lane in queries},
            "estimates": estimates(queries),
        }
        own = self._lanes[0]
        scored = [name for name, loss in summary["loss"].items() if loss is not None]
        summary["paired"] = {own: self._paired(name for name in scored if name != own and own in scored)}
        if self._few_labels:
            summary["few_labels"] = self._few_label_figures()
        if len(self._sample) < len(panel.scored):
            within = {name: losses[-1] for name, losses in self._by_visit(self._sample).items()}
            summary["oracle_sample"] = {"users": len(self._sample), "loss": within}
        if panel.metric.probabilistic and (bare := self._without_probabilities()):
            summary["decisions_only"] = bare
        if self._scenario.evolution.active:
            summary["evolution"] = {key: history.own.events[key] for key in _EVENTS}
        details = {"users": list(self._users.values()), "queries": queries, "loss_by_visit": by_visit}
        return Scores(summary, details | history.details() | self._facts)

    def _pooled(self, training: Rows) -> dict[str, Predicted]:
        """One model for each set of columns that users have."""
        names, users, metric = list(self._panel.users), list(self._panel.users.values()), self._panel.metric
        said: dict[str, Predicted] = {}
        for lacks, places in by_columns(users).items():
            seen = (
                replace(training, X=training.X * ~np.isin(range(training.X.shape[1]), lacks))
                if lacks
                else training
            )
            kind, model = pooled(self._scenario, seen, metric)
            self._facts.setdefault("pooled_learner", kind)
            said |= {
                names[at]: Predicted.of(model.scores(users[at].X), metric.classes is not None)
                for at in places
            }
        return {name: said[name] for name in names}

    def _user_rows(self, unserved: set[str]) -> dict[str, Row]:
        """`blind` is what a random pick loses on average. Outside the sample it is for the `unserved`."""
        panel, ids = self._panel, list(self._history.learnwares)
        exact = self._true_losses(
            ids, {name: rows for name, rows in panel.users.items() if name in self._sample}
        )
        blind = {name: float(np.nanmean(losses)) for name, losses in exact.items()}
        blind |= self._blind(
            {name: rows for name, rows in panel.users.items() if name in unserved - self._sample}
        )
        return {
            name: {
                "name": name,
                "rows": len(rows),
                "defined": name in panel.scored,
                # With these, the report can test in pairs what the summary does not.
                "parts": {str(part): rows for part, rows in panel.sources.get(name, {}).items()},
                "oracle": float(np.nanmin(exact[name])) if name in exact else None,
                "best": ids[np.nanargmin(exact[name])] if name in exact else None,
                "blind": blind.get(name),
            }
            for name, rows in panel.users.items()
        }

    def _true_losses(self, learnwares: list[int], users: Mapping[str, Rows]) -> dict[str, Floats]:
        """By user, but for one on whose rows every model fails.

        A user who can have no learnware is scored on the models as they were submitted.
        """
        seen = (
            self._seen.table(learnwares, list(users.values()), self._tasks.progress).T
            if self._seen and users
            else ()
        )
        found = {name: row for name, row in zip(users, seen, strict=False) if not np.isnan(row).all()}
        if not (users := {name: rows for name, rows in users.items() if name not in found}):
            return found
        listings = [self._history.learnwares[each] for each in learnwares]
        table = loss_table(
            listings, self._history.files(), list(users.values()), self._panel.metric, self._tasks
        )
        return found | {
            name: row for name, row in zip(users, table.T, strict=True) if not np.isnan(row).all()
        }

    def _blind(self, users: Mapping[str, Rows]) -> dict[str, float]:
        drawn = stream(self._scenario.seed, "blind").permutation(list(self._history.learnwares))
        losses = self._true_losses(drawn[:_BLIND_MODELS].tolist(), users)
        return {name: float(np.nanmean(each)) for name, each in losses.items()}

    def _variants(self, lane: str) -> dict[str, str]:
        """A lane's losses: each one's name in the summary, and its key in a query's row."""
        if lane != "default":
            return {lane: "loss"}
        variants = {"default": "loss", "default-single": "loss_single"}
        return variants | ({"default-labelled": "loss_labelled"} if self._scenario.users.known_labels else {})

    def _score_lane(self, lane: str, outcomes: Mapping[str, list[Answer]], costs: Costs) -> list[Row]:
        panel, variants, queries = self._panel, self._variants(lane), []
        self.guesses |= {variant: {} for variant in variants}
        for name in panel.users:
            losses = dict.fromkeys(variants.values(), self._users[name]["blind"])
            for visit, answer in enumerate(outcomes[name]):
                # After a failed visit, a user still has the model from its last one.
                for variant, key in variants.items():
                    values, shares = _PREDICTIONS[key](answer)
                    if values is not None:
                        self.guesses[variant][name] = Guess(Predicted(values, shares), answer.learnt_from)
                        losses[key] = panel.loss(name, self.guesses[variant][name])
                learnwares = [self._history.id(lane, each) for each in answer.learnwares]
                row = {"user": name, "visit": visit, **losses, "learnwares": learnwares}
                queries.append(row | told(answer, panel.metric.usual) | costs.of(lane, name, visit))
            self._tasks.progress.advance()
        return queries

    def _add(self, baseline: str, guesses: dict[str, Guess]) -> None:
        self._baselines.append(baseline)
        self.guesses[baseline] = guesses
        for name, user in self._users.items():
            user[baseline] = self._panel.loss(name, guesses.get(name))

    def _add_own_labels(self) -> None:
        scenario, panel, guesses = self._scenario, self._panel, {}
        learners = scenario.developers.plain_learners
        for place, (name, rows) in enumerate(panel.users.items()):
            kind = None
            if name in panel.unknown:
                seed, known = seed_for(scenario.seed, "own labels", place), panel.known[name]
                whole = rows if rows.own is None else Rows(np.hstack([rows.X, rows.own]), rows.y, rows.ids)
                kind, predicted = from_own_labels(whole.take(known), whole.X, learners, panel.metric, seed)
                guesses[name] = Guess(predicted, known)
            self._users[name]["own_learner"] = kind
        self._add("own-labels", guesses)
        self._few_labels = {way: self._on_unknown(method) for way, method in _FEW_LABELS.items()}
        for name, user in self._users.items():
            user["few_labels"] = {way: losses.get(name) for way, losses in self._few_labels.items()}

    def _on_unknown(self, method: str) -> ByUser:
        """A method's losses on the rows whose labels the users do not know."""
        panel, served = self._panel, self.guesses[method]
        blind = self._blind({name: rows for name, rows in panel.unknown.items() if name not in served})
        return {
            name: panel.loss(name, replace(served[name], learnt_from=panel.known[name]))
            if name in served
            else blind.get(name)
            for name in panel.unknown
        }

    def _by_visit(self, users: Collection[str]) -> dict[str, list[float | None]]:
        return {
            name: self._loss_by_visit([each for each in queries if each["user"] in users], key)
            for lane, queries in self._queries.items()
            for name, key in self._variants(lane).items()
        }

    def _loss_by_visit(self, queries: list[Row], key: str) -> list[float | None]:
        """An empty market has no blind pick to charge, and a mean over the served would reward refusing."""
        visits = range(1 + max(query["visit"] for query in queries))
        return [
            _mean(rows, key)
            if self._history.learnwares or all(row[key] is not None for row in rows)
            else None
            for rows in ([query for query in queries if query["visit"] == visit] for visit in visits)
        ]

    def _paired(self, rivals: Iterable[str]) -> dict[str, Row]:
        """If either side has learnt from the known labels, both are compared on the other rows."""
        own, compare, tests = self._lanes[0], self._panel.compare, {}
        losses: dict[str, ByUser] = {
            name: {query["user"]: query[key] for query in queries}
            for lane, queries in self._queries.items()
            for name, key in self._variants(lane).items()
        }
        for name in (*self._baselines, "oracle"):
            losses[name] = {user: row[name] for user, row in self._users.items()}
        learnt = {
            name
            for name, each in self.guesses.items()
            if any(g.learnt_from is not None for g in each.values())
        }
        for rival in rivals:
            if not learnt & {own, rival}:
                tests[rival] = compare(losses[own], losses[rival]), "all"
            elif rival != "oracle":
                tests[rival] = compare(self._on_unknown(own), self._on_unknown(rival)), "unlabelled"
        return {rival: test | {"rows": rows} for rival, (test, rows) in tests.items() if test}

    def _few_label_figures(self) -> Row:
        few = self._few_labels
        means = {way: _whole_mean(each.values()) for way, each in few.items()}
        rivals = () if None in means.values() else ("alone", "blind")
        return means | {
            "labels": self._scenario.users.known_labels,
            "users": len(self._panel.unknown),
            "paired": {way: self._panel.compare(few["market"], few[way]) for way in rivals},
        }

    def _without_probabilities(self) -> list[str]:
        return [
            lane
            for lane in self._lanes
            if any(g.predicted.shares is None for g in self.guesses[lane].values())
        ]


def _mean(rows: Iterable[Row], key: str) -> float | None:
    values = [row[key] for row in rows if row[key] is not None]
    return fmean(values) if values else None


def _whole_mean(losses: Collection[float | None]) -> float | None:
    """None if any user lacks a loss, since means over different users do not compare."""
    return None if None in losses else fmean(each for each in losses if each is not None)

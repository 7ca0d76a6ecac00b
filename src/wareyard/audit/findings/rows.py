"""Findings about rows, from the specifications, models and triples that one observer saw."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from wareyard.audit.attacks import attributes, membership
from wareyard.audit.attacks.candidates import Candidates, Game
from wareyard.audit.attacks.plugins import attacks_on
from wareyard.audit.attacks.shortlists import Reading, labels_from_errors
from wareyard.audit.exposure.disclosures import Disclosure, losses_of
from wareyard.audit.exposure.observation import Observation, Observer, View
from wareyard.audit.findings import finding as findings
from wareyard.audit.findings.copies import CopyFindings
from wareyard.audit.findings.finding import Finding, cite
from wareyard.audit.findings.statistics import Scored
from wareyard.audit.truth import Truth
from wareyard.base import Floats, Ints, stream
from wareyard.market.search.sketch.generalist import drawn
from wareyard.methods.rkme.specification import Specification
from wareyard.models.training.train import train
from wareyard.protocol.messages.hmr import ClassSpecifications
from wareyard.protocol.messages.sketch import Shortlist
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.plugins.code import Plugin

_MOST_SECRETS = 20
Seen = tuple[Disclosure, ...]
SpecificationAttack = Callable[[Candidates, Ints, list[Specification]], Floats]


class RowAttacks:
    """Observers and lanes often see the same things, so each owner's scores are kept."""

    def __init__(
        self, observation: Observation, truth: Truth, scenario: Scenario, attacks: Sequence[Plugin[Any]] = ()
    ) -> None:
        self._observation, self._truth, self._scenario = observation, truth, scenario
        self._methods: dict[str, dict[str, Callable[[Game, Seen], Scored | None]]] = {
            "specification": {
                "nearest point": cache(lambda game, seen: _by_class(membership.nearest_point, game, seen)),
                "moments": cache(lambda game, seen: _by_class(membership.moments, game, seen)),
            },
            "model": {"loss": _loss, "calibrated loss": self._calibrated_loss},
        }
        self._copies = CopyFindings(observation, truth, scenario.seed)
        self._guesses = cache(self._guess)
        for payload, methods in self._methods.items():
            methods |= attacks_on(payload, attacks, scenario.seed)
        self._methods["generalist"] = self._methods["model"]
        self._reference = cache(self._train_reference)
        self._teacher_losses = cache(self._score_for_teachers)

    def findings(self, observer: Observer, lane: str) -> Iterator[Finding]:
        for (payload, role), owners in self._observation.best_views(observer, lane).items():
            sightings = [sighting for view in owners.values() for sighting in view.values()]
            evidence, messages = cite([sighting.number for sighting in sightings])
            base = Finding(
                observer=observer.name,
                kind=Counter(s.kind for s in sightings if s.lane == lane).most_common(1)[0][0],
                attack="membership",
                verdict="inconclusive",
                method="",
                payload=payload,
                about=role,
                lane=lane,
                evidence=evidence,
                messages=messages,
            )
            yield self._copies.finding(replace(base, attack="copies", method="search"), observer)
            if payload == "generalist":
                base, owners = replace(base, about="developer"), self._by_teacher(observer, lane)
            games = {
                owner: (game, tuple(view))
                for owner, view in owners.items()
                if (game := self._truth.game(owner))
            }
            for method, attack in self._methods.get(payload, {}).items():
                scores = {owner: scored for owner, known in games.items() if (scored := attack(*known))}
                yield self._membership(replace(base, method=method), scores)
            if any(seen.labels is not None for view in owners.values() for seen in view):
                scores = {owner: scored for owner, known in games.items() if (scored := self._labels(*known))}
                yield self._membership(replace(base, method="labels"), scores)
            if payload == "specification":
                yield self._attribute(replace(base, attack="attribute", method="nearest point"), games)
        yield from self._shortlists(observer, lane)
        yield from self._versions(observer, lane)

    def _by_teacher(self, observer: Observer, lane: str) -> dict[str, View]:
        """For each developer, the most generalists that it taught and one attacker saw."""
        best: dict[str, View] = {}
        for view in self._observation.views_of(observer, lane):
            by_teacher: defaultdict[str, View] = defaultdict(dict)
            for seen, sighting in view.items():
                for each in self._teacher_losses(seen) if seen.taught else ():
                    by_teacher[each.owner][each] = sighting
            for teacher, part in by_teacher.items():
                if not (observer.together and teacher in observer.parties):
                    best[teacher] = max(best.get(teacher, {}), part, key=len)
        return dict(sorted(best.items()))

    def _score_for_teachers(self, seen: Disclosure) -> list[Disclosure]:
        """A generalist is attacked as if it were a model of each developer who may have taught it."""
        assert seen.taught
        classes = range(self._truth.classes) if self._truth.classes else None
        return [
            Disclosure(
                teacher,
                "generalist",
                seen.size,
                losses=losses_of(seen.taught.model, game.candidates.X, game.candidates.y, classes),
            )
            for teacher in drawn(seen.taught.developers, self._scenario.seed)
            if (game := self._truth.game(teacher))
        ]

    def _membership(self, base: Finding, scores: Mapping[str, Scored]) -> Finding:
        if not scores:
            return replace(base, note=findings.NO_CONTROLS)
        privacy = self._scenario.privacy
        stated = privacy.specification_epsilon if base.payload == "specification" else None
        rng = stream(self._scenario.seed, "audit", "epsilon", base.method)
        finding = findings.membership(replace(base, epsilon_stated=stated), scores, privacy.delta, rng)
        if stated and base.kind == ClassSpecifications.kind:
            finding = replace(
                finding, epsilon_covers="a row's features only: labels and class sizes are public"
            )
        return finding

    def _labels(self, game: Game, seen: Seen) -> Scored | None:
        classes = self._truth.classes
        widths = classes or 1, game.candidates.X.shape[1]
        for each in seen:
            if each.labels is not None and (each.labels.shape[1], each.points.shape[1]) == widths:
                return game.judge(
                    membership.point_labels(
                        game.candidates, each.points, each.labels, classes, self._observation.plain_labels
                    )
                )
        return None

    def _calibrated_loss(self, game: Game, seen: Seen) -> Scored | None:
        losses = [each.losses for each in seen if each.losses is not None]
        reference = self._reference(game) if losses else None
        return None if reference is None else game.judge(membership.calibrated_loss(losses, reference))

    def _train_reference(self, game: Game) -> Floats | None:
        X, y, classes = game.candidates.X.astype(np.float32), game.candidates.y, None
        if self._truth.classes:
            labels, y = np.unique(y, return_inverse=True)
            classes = max(2, len(labels))
        model = train("linear", X, y, classes, stream(self._scenario.seed, "audit", "reference"))
        return losses_of(model, X, y, range(classes) if classes else None)

    def _attribute(self, base: Finding, games: Mapping[str, tuple[Game, Seen]]) -> Finding:
        by_column: defaultdict[str, list[tuple[Scored, Floats]]] = defaultdict(list)
        for game, seen in games.values():
            fullest = max(seen, key=lambda each: (each.size, each.labels is not None))
            for column, guesses in self._guesses(game, fullest).items():
                by_column[column].append((game.judge(guesses.informed), guesses.blind[game.member]))
        return findings.attribute(base, by_column) if by_column else replace(base, note=findings.NO_CONTROLS)

    def _guess(self, game: Game, seen: Disclosure) -> dict[str, attributes.Guesses]:
        schema, X = self._truth.schema, game.candidates.X
        if any(each.points.shape[1] != X.shape[1] for each in seen.specifications):
            return {}
        rng = stream(self._scenario.seed, "audit", "attribute", seen.owner)
        names = list(schema.groups)[:: 1 + (len(schema.groups) - 1) // _MOST_SECRETS]
        secrets = [(schema.groups[name], name in schema.categorical) for name in names]
        guesses = dict(zip(names, attributes.guess_columns(X, seen.points, secrets, rng), strict=True))
        if seen.answers is not None:
            categorical = self._truth.classes is not None
            guesses[schema.target] = attributes.guess_label(
                X, game.candidates.y, seen.points, seen.answers, categorical, rng
            )
        return guesses

    def _shortlists(self, observer: Observer, lane: str) -> Iterator[Finding]:
        """For each developer, by the user who saw it in most detail."""
        best: dict[str, Reading] = {}
        for reading in self._observation.contents.shortlists.readings[lane]:
            if reading.user in observer.parties and reading.developer not in observer.parties:
                earlier = best.get(reading.developer, reading)
                best[reading.developer] = max(earlier, reading, key=lambda each: each.errors.shape[::-1])
        if not best:
            return
        classes = self._truth.classes
        scores = {
            owner: game.judge(
                labels_from_errors(game.candidates, reading, classes, self._observation.plain_labels)
            )
            for owner, reading in sorted(best.items())
            if (game := self._truth.game(owner)) and reading.scores.shape[2] == (classes or 1)
        }
        evidence, messages = cite([number for reading in best.values() for number in reading.messages])
        base = Finding(
            observer=observer.name,
            kind=Shortlist.kind,
            attack="membership",
            verdict="inconclusive",
            method="shortlist errors",
            payload="model",
            about="developer",
            lane=lane,
            evidence=evidence,
            messages=messages,
        )
        yield self._membership(base, scores)

    def _versions(self, observer: Observer, lane: str) -> Iterator[Finding]:
        """By an observer who saw both versions, and to whom the row was neither its own nor sent."""
        views = self._observation.views[lane]
        watchers: dict[str, View] = {
            party: view for party, view in views.items() if party in observer.parties
        }
        scores: defaultdict[str, list[Scored]] = defaultdict(list)
        numbers: list[int] = []
        for update in self._observation.contents.versions.updates[lane]:
            insiders = {update.owner, update.after.owner}
            if observer.together and insiders & observer.parties:
                continue
            for party, view in watchers.items():
                if party not in insiders and update.before in view and update.after in view:
                    scores[update.owner].append(update.scored)
                    numbers += [view[update.before].number, view[update.after].number]
                    kind = view[update.after].kind
                    break
        if scores:
            evidence, messages = cite(numbers)
            base = Finding(
                observer=observer.name,
                kind=kind,
                attack="membership",
                verdict="inconclusive",
                method=findings.VERSIONS,
                payload="model",
                about=self._observation.roster.role(next(iter(scores))),
                lane=lane,
                evidence=evidence,
                messages=messages,
            )
            yield self._membership(base, {owner: Scored.join(each) for owner, each in scores.items()})


def _by_class(attack: SpecificationAttack, game: Game, seen: Seen) -> Scored | None:
    """Where there is a specification for each class, a candidate is tried against its own class's."""
    groups: defaultdict[int | None, list[Specification]] = defaultdict(list)
    for each in seen:
        for place, specification in enumerate(each.specifications):
            if specification.points.shape[1] == game.candidates.X.shape[1]:
                groups[each.classes[place] if each.classes else None].append(specification)
    scores = np.full(len(game.member), np.nan)
    for label, specifications in groups.items():
        rows = np.arange(len(scores)) if label is None else np.flatnonzero(game.candidates.y == label)
        if len(rows):
            scores[rows] = attack(game.candidates, rows, specifications)
    members, controls = (scores[side & ~np.isnan(scores)] for side in (game.member, ~game.member))
    return Scored(members, controls) if len(members) and len(controls) else None


def _loss(game: Game, seen: Seen) -> Scored | None:
    losses = [each.losses for each in seen if each.losses is not None]
    return game.judge(membership.least_loss(losses)) if losses else None

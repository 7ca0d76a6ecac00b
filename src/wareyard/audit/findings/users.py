"""Findings about users: their population, links between their visits, and their rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wareyard.audit.attacks import membership
from wareyard.audit.exposure.observation import Observation, Overheard
from wareyard.audit.exposure.visits import Visit
from wareyard.audit.findings import finding as findings
from wareyard.audit.findings.finding import Attack, Evidence, Finding, Payload, cite
from wareyard.audit.truth import Truth
from wareyard.base import Floats, stream
from wareyard.cache import remembered
from wareyard.methods.digest import digest_of
from wareyard.methods.rkme.kernel import KernelRows
from wareyard.methods.rkme.rkhs import inner_products, rkhs_distances, squared_norms
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.messages.elsi import Anchors, Upload, Weights
from wareyard.protocol.messages.sketch import Choice
from wareyard.scenarios.config.schema import Scenario

T = TypeVar("T")
Visits = Mapping[str, Sequence[Visit | Overheard]]

_MOST_USERS, _POINTS_AT_ONCE = 300, 16


class UserAttacks:
    """The market's attacks and an eavesdropper's, in one lane. Neither is shown the users' names."""

    def __init__(self, observation: Observation, truth: Truth | None, scenario: Scenario, lane: str) -> None:
        self._observation, self._truth, self._scenario, self._lane = observation, truth, scenario, lane
        self._rng = stream(scenario.seed, "audit", "users")

    def findings(self) -> Iterator[Finding]:
        visits = {
            k: v for k, v in self._observation.contents.visits[self._lane].items() if v.replies or v.upload
        }
        if visits:
            yield from self._from_answers(self._by_user(visits))
        if overheard := self._observation.overheard[self._lane]:
            yield from self._from_sizes(self._by_user(overheard))

    def _by_user(self, visits: dict[tuple[str, int], T]) -> dict[str, list[T]]:
        users: dict[str, list[T]] = {}
        for user, exchange in sorted(visits):
            users.setdefault(user, []).append(visits[user, exchange])
        chosen = sorted(self._rng.permutation(len(users))[:_MOST_USERS])
        return dict([list(users.items())[place] for place in chosen])

    def _base(
        self,
        observer: str,
        kind: str,
        payload: Payload,
        attack: Attack,
        method: str,
        visits: Sequence[Visit | Overheard],
    ) -> Finding:
        evidence, messages = cite([number for visit in visits for number in visit.messages])
        return Finding(
            observer=observer,
            kind=kind,
            attack=attack,
            verdict="inconclusive",
            method=method,
            payload=payload,
            about="user",
            lane=self._lane,
            evidence=evidence,
            messages=messages,
        )

    def _from_answers(self, users: dict[str, list[Visit]]) -> Iterator[Finding]:
        firsts = [visits[0] for visits in users.values()]
        uploaded = firsts[0].upload is not None
        payload: Payload = "specification" if uploaded else "weights"
        base = self._base(
            "market",
            Upload.kind if uploaded else Weights.kind,
            payload,
            "population",
            "nearest mixture",
            firsts,
        )
        catalogue = list(self._observation.contents.ids(self._lane).specifications.values())
        if self._truth and catalogue:
            known = [each.specifications[0] for each in catalogue]
            right = self._right(list(users), [each.owner for each in catalogue])
            cited = _cited(users, 1)
            singles = [[(each, 1.0)] for each in known]
            yield self._population(base, _apart([visit.mixture() for visit in firsts], singles), right, cited)
            if not uploaded:
                from_known = _Catalogue(known)
                misfits = np.array([from_known.misfits(visit) for visit in firsts])
                yield self._population(replace(base, method="trilateration"), misfits, right, cited)
            if choices := [visit.choice[0] for visit in firsts if visit.choice and visit.chosen]:
                evidence, messages = cite(choices)
                chose = replace(
                    base, kind=Choice.kind, method="chosen model", evidence=evidence, messages=messages
                )
                unchosen = np.array([[each.owner != v.chosen for each in catalogue] for v in firsts], float)
                yield self._population(replace(chose, payload="choice"), unchosen, right, cited)
        pairs = [visits[:2] for visits in users.values() if len(visits) > 1]
        if len(pairs) > 1:
            earlier, later = zip(*pairs, strict=True)
            zetas = (
                np.array([[v.replies[-1].zeta if v.replies else 0.0 for v in pair] for pair in pairs]) ** 2
            )
            apart = _apart([v.mixture() for v in later], [v.mixture() for v in earlier])
            base = self._base("market", base.kind, payload, "linking", "nearest mixture", [*earlier, *later])
            # Noise hides ζ far better than the weights, so it only settles near ties.
            yield self._link(base, apart + 1e-3 * np.abs(zetas[:, 1:] - zetas[:, 0]), users)
        if self._truth and not uploaded:
            yield self._membership(self._truth, users)

    def _membership(self, truth: Truth, users: dict[str, list[Visit]]) -> Finding:
        every = [visit for visits in users.values() for visit in visits]
        method = findings.PROBES if any(None in visit.developers for visit in every) else "anchor densities"
        base = self._base("market", Weights.kind, "weights", "membership", method, every)
        scores = {}
        for user, visits in users.items():
            if game := truth.game(user):
                # A user's controls may be its own developer's rows, to which one anchor is fitted.
                readings = (_readings(visit, truth.origins(user)) for visit in visits)
                each = [membership.anchor_densities(game.candidates, *read) for read in readings if read]
                scores[user] = game.judge(np.sum(each, axis=0) if each else np.zeros(len(game.member)))
        if not scores:
            return replace(base, note=findings.NO_CONTROLS)
        privacy = self._scenario.privacy
        return findings.membership(
            replace(base, epsilon_stated=privacy.epsilon or privacy.weights_epsilon),
            scores,
            privacy.delta,
            self._rng,
            _cited(users),
        )

    def _from_sizes(self, users: dict[str, list[Overheard]]) -> Iterator[Finding]:
        served = {user: visits[0] for user, visits in users.items() if visits[0].delivered is not None}
        if self._truth and served:
            base = self._base(
                "eavesdropper",
                next(iter(served.values())).delivered_in,
                "sizes",
                "population",
                "model size",
                list(served.values()),
            )
            developers, gaps = self._size_gaps(list(served.values()))
            yield self._population(
                base,
                gaps,
                self._right(list(served), developers),
                _cited({user: [each] for user, each in served.items()}),
            )
        pairs = [visits[:2] for visits in users.values() if len(visits) > 1]
        if len(pairs) > 1:
            kinds = sorted({kind for pair in pairs for visit in pair for kind in visit.sizes})
            sizes = np.log1p([[[visit.sizes[kind] for kind in kinds] for visit in pair] for pair in pairs])
            kind = Anchors.kind if Anchors.kind in kinds else kinds[0]
            base = self._base(
                "eavesdropper", kind, "sizes", "linking", "sizes", [v for pair in pairs for v in pair]
            )
            yield self._link(base, np.abs(sizes[:, None, 1] - sizes[None, :, 0]).sum(axis=2), users)

    def _size_gaps(self, served: list[Overheard]) -> tuple[list[str], Floats]:
        """The eavesdropper knows the size of each developer's models, as any user can learn it."""
        views = self._observation.views
        models = {
            (seen.owner, seen.size)
            for lane in (self._observation.roster.lanes[0], self._lane)
            for view in views[lane].values()
            for seen in view
            if seen.payload == "model"
        }
        developers, sizes = zip(*sorted(models), strict=True)
        delivered = np.array([visit.delivered for visit in served], float)
        return list(developers), np.abs(delivered[:, None] - np.array(sizes))

    def _right(self, users: list[str], developers: list[str]) -> NDArray[np.bool_]:
        origins = [self._truth.origins(user) if self._truth else {} for user in users]
        return np.array([[developer in each for developer in developers] for each in origins])

    def _population(
        self, base: Finding, distances: Floats, right: NDArray[np.bool_], cited: Evidence
    ) -> Finding:
        present = right.any(axis=1)
        if not present.any():
            return replace(base, note="No user's population is that of a developer in the market.")
        cited = dict(compress(cited.items(), np.ravel(present)))
        return findings.identification(base, distances[present], right[present], self._rng, cited)

    def _link(self, base: Finding, distances: Floats, users: Visits) -> Finding:
        cited = _cited({user: visits for user, visits in users.items() if len(visits) > 1}, 2)
        return findings.identification(base, distances, np.eye(len(distances), dtype=bool), self._rng, cited)


def _cited(users: Visits, visits: int | None = None) -> Evidence:
    """Each user's messages, in so many of its first visits."""
    return {user: [n for visit in each[:visits] for n in visit.messages] for user, each in users.items()}


def _apart(
    left: Sequence[list[tuple[Specification, float]]], right: Sequence[list[tuple[Specification, float]]]
) -> Floats:
    """The squared distances between two lists of mixtures."""
    merged = [[_merged(mixture) for mixture in side] for side in (left, right)]
    return rkhs_distances(inner_products(*merged), *(squared_norms(side) for side in merged))


def _merged(mixture: list[tuple[Specification, float]]) -> Specification:
    points = np.concatenate([anchor.points for anchor, _ in mixture])
    weights = np.concatenate([weight * anchor.weights for anchor, weight in mixture])
    return Specification(points, weights / weights.sum(), mixture[0][0].gamma)


class _Catalogue:
    """The market's specifications, laid out once, since every anchor of every user meets them all."""

    def __init__(self, known: Sequence[Specification]) -> None:
        self._rows = KernelRows(np.concatenate([each.points for each in known]), known[0].gamma)
        self._weights = np.concatenate([each.weights for each in known])
        self._starts = np.cumsum([0] + [len(each.weights) for each in known[:-1]])
        self._norms, self._digest = squared_norms(known), digest_of(*(each.digest for each in known))

    def misfits(self, visit: Visit) -> Floats:
        """How badly each specification, were it the user's, would explain its distances to the anchors."""
        distances = visit.distances
        anchors = [anchor for place in distances if (anchor := visit.anchors[place]) is not None]
        products = [
            remembered(
                ("catalogue", self._digest, each.digest), partial(self._products, each), self._norms.nbytes
            )
            for each in anchors
        ]
        theirs = rkhs_distances(np.array(products), squared_norms(anchors), self._norms)
        return ((theirs - np.array(list(distances.values()))[:, None]) ** 2).mean(axis=0)

    def _products(self, anchor: Specification) -> Floats:
        density, weights = np.zeros(len(self._weights)), anchor.weights.astype(self._rows.dtype)
        for start in range(0, len(weights), _POINTS_AT_ONCE):
            block = slice(start, start + _POINTS_AT_ONCE)
            density += self._rows.kernel(anchor.points[block]) @ weights[block]
        return np.add.reduceat(density * self._weights, self._starts)


def _readings(visit: Visit, without: Collection[str]) -> tuple[list[Specification], Floats] | None:
    """The anchors that got weight, and the user's inner product with each, but for one constant."""
    places = [place for place in visit.distances if visit.developers[place] not in without]
    anchors = [anchor for place in places if (anchor := visit.anchors[place]) is not None]
    if len(anchors) < 2:
        return None
    return anchors, (squared_norms(anchors) - np.array([visit.distances[place] for place in places])) / 2

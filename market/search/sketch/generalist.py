"""The model that the market makes of all the others, and what its trial found. Both follow the market."""

import hashlib
import heapq
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from wareyard.base import Floats
from wareyard.market.flops import FlopCounter
from wareyard.market.registry.changes import Distilled
from wareyard.market.search.sketch import trial
from wareyard.market.search.sketch.appraisal import Appraisal, Claim
from wareyard.market.search.sketch.disputes import outvoted
from wareyard.market.search.sketch.index import SketchIndex
from wareyard.market.search.sketch.lessons import lessons, study, teachers
from wareyard.market.search.sketch.reranker import plausible
from wareyard.market.state import MarketState
from wareyard.methods.losses import NO_ANSWER
from wareyard.methods.sketch.labels import squared_errors
from wareyard.models.model import Model, ModelError
from wareyard.models.training.distil import Lesson
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.messages.sketch import Outlook

# So many developers teach it and are held out, however large the market is.
MOST_DEVELOPERS, _FEWEST_DEVELOPERS = 96, 4
# Each trial network is taught without one part of the developers. In a small market a part is one of them.
_FOLDS, _SMALL = 3, 8
_EPOCHS, _TRIAL_EPOCHS = 12, 6
# A developer teaches nothing if every neighbour's model misses its labels by this many times what is usual.
_FAR_FETCHED = 6.0
# It is made again once arrivals pass this share of what the market held.
_STALE = 0.1


def drawn(developers: Iterable[str], seed: int) -> list[str]:
    """Those who may teach. A hash draws them, so an arrival seldom changes the sample."""
    return heapq.nsmallest(
        MOST_DEVELOPERS, developers, lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest()
    )


class Findings(msgspec.Struct, frozen=True):
    """`errors` are at a teacher's points, by specification and developer, as if it had taught nothing.

    They hold until the market has issued `stale_at` learnware ids. `wanted` is `market.generalist`.
    """

    outlook: Outlook
    errors: dict[tuple[int, str], list[float]]
    stale_at: float
    wanted: bool


class Generalist:
    """The market's state keeps what was made, and lets go of it when anything that went into it leaves."""

    def __init__(
        self, state: MarketState, appraisal: Appraisal, index: SketchIndex, flops: FlopCounter
    ) -> None:
        self._state, self._appraisal, self._index, self._flops = state, appraisal, index, flops
        self._wanted, self._classifying = state.settings.generalist, state.terms.classifying
        self._read: Distilled | None = None
        self._findings: Findings
        self._model: Model | None = None

    @property
    def outlook(self) -> Outlook:
        self.refresh()
        return self._findings.outlook

    @property
    def part(self) -> ModelPart | None:
        """In the form in which it is sent. None where the trial found that it does not help."""
        self.refresh()
        return self._state.packed(self._model) if self._model else None

    def errors(self, claim: Claim) -> Floats:
        """Its squared error at each point, or the trial's if this claim taught it. There must be a `part`."""
        assert self._model
        if (held_out := self._findings.errors.get((claim.specification, claim.developer))) is not None:
            return np.array(held_out)
        self._flops.add(len(claim.labels) * self._model.flops)
        with suppress(ModelError):
            return squared_errors(self._model.scores(claim.where.points), claim.labels)
        return np.full(len(claim.labels), NO_ANSWER**2)

    def refresh(self) -> None:
        state = self._state
        if state.generalist and state.generalist is not self._read:
            self._take(state.generalist)
        if (
            not state.generalist
            or self._findings.wanted != self._wanted
            or state.catalogue.issued.learnwares > self._findings.stale_at
        ):
            state.keep_generalist(made := self._make())
            self._take(made)

    def _take(self, made: Distilled) -> None:
        self._read, self._findings = made, msgspec.msgpack.decode(made.findings, type=Findings)
        self._model = Model.from_bytes(made.onnx) if made.onnx else None

    def _make(self) -> Distilled:
        catalogue, appraisal = self._state.catalogue, self._appraisal
        claims = self._sample()
        held_out = [each for claim in claims if (each := trial.hold_out(claim, appraisal, self._index))]
        consulted = [*claims, *(claim for each in held_out for claim in each.neighbours)]
        strangers = [each for each in held_out if not self._disputed(each)]
        taught: Mapping[Claim, Lesson] = {}
        if self._wanted and len(strangers) >= _FEWEST_DEVELOPERS:
            taught = lessons(appraisal, self._ordinary(strangers), self._state.seed, self._flops)
        try:
            said = self._answers_without_each(taught)
            outlook = trial.outlook(strangers, said, self._classifying)
            onnx = self._study(list(taught.values()), _EPOCHS).onnx if outlook.share else b""
        except ModelError:
            said, outlook, onnx = {}, trial.outlook(strangers, {}, self._classifying), b""
        errors = {
            (claim.specification, claim.developer): squared_errors(answers, claim.labels).tolist()
            for claim, answers in said.items()
            if onnx
        }
        stale_at = catalogue.issued.learnwares + _STALE * len(catalogue.ids)
        sources = {catalogue.learnwares[each].key for claim in consulted for each in claim.learnwares}
        findings = msgspec.msgpack.encode(Findings(outlook, errors, stale_at, self._wanted))
        return Distilled(tuple(sorted(sources)), onnx, findings)

    def _sample(self) -> list[Claim]:
        """One claim for each developer drawn."""
        catalogue = self._state.catalogue
        latest = {key.developer: ids[0] for key, ids in sorted(catalogue.submissions.items())}
        claims = [
            claim
            for name in drawn(latest, self._state.seed)
            for claim in self._appraisal.claims(catalogue.learnwares[latest[name]].specification)
            if claim.developer == name
        ]
        return plausible(claims, lead=False)

    def _disputed(self, stranger: trial.Stranger) -> bool:
        """Whether it describes another's rows and contradicts it, and their neighbours take that side."""
        rival = stranger.neighbours[int(stranger.mixture.weights.argmax())]
        witnesses = [each.learnwares[0] for each in stranger.neighbours]
        return stranger.claim in outvoted(self._appraisal, [stranger.claim, rival], witnesses)

    def _ordinary(self, strangers: Sequence[trial.Stranger]) -> list[Claim]:
        """Squared errors have no bound, so one far-fetched lesson would bend the network everywhere."""
        if self._classifying:
            return [each.claim for each in strangers]
        errors = np.array([self._least_error(each) for each in strangers])
        noise = np.median([each.claim.noise or 0.0 for each in strangers])
        limit = _FAR_FETCHED**2 * (np.quantile(errors, 0.75, method="lower") + noise**2)
        return [each.claim for each, error in zip(strangers, errors, strict=True) if error <= limit]

    def _least_error(self, stranger: trial.Stranger) -> float:
        """Of any one model of its mixture, since trees miss an honest developer who is beyond them."""
        near = (stranger.neighbours[place] for place in stranger.mixture.by_place())
        models = [each for claim in near for each in teachers(self._appraisal, claim)[0]]
        return min(map(stranger.error, self._appraisal.answers(models, stranger.claim.where)))

    def _answers_without_each(self, taught: Mapping[Claim, Lesson]) -> dict[Claim, Floats]:
        if len(claims := list(taught)) < _FEWEST_DEVELOPERS:
            return {}
        folds = len(claims) if len(claims) <= _SMALL else _FOLDS
        said: dict[Claim, Floats] = {}
        for fold in range(folds):
            others = [taught[claim] for place, claim in enumerate(claims) if place % folds != fold]
            model = self._study(others, _TRIAL_EPOCHS)
            said |= {claim: model.scores(claim.where.points) for claim in claims[fold::folds]}
        return said

    def _study(self, taught: Sequence[Lesson], epochs: int) -> Model:
        return study(taught, self._classifying, epochs, self._state.seed, self._flops)

"""A user has rows without labels. It asks the market for a model, and runs what it receives at home."""

import copy
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

from msgspec import Meta

from wareyard.base import Floats, Settings
from wareyard.methods.losses import decisions
from wareyard.methods.privacy.gaussian import BudgetSpent
from wareyard.methods.rkme.rkhs import empirical
from wareyard.methods.rkme.specification import Specification
from wareyard.models.model import ModelError
from wareyard.parties.defences import Defences
from wareyard.parties.recipes import SpecificationRecipe
from wareyard.parties.user.sketch import Choosing, KnownLabels
from wareyard.parties.user.weighing import Weighing
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import (
    Anchors,
    Choice,
    Decline,
    Delivery,
    NoMatch,
    Query,
    Shortlist,
    Sketches,
    Upload,
)
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.party import Lost, Party, Port, Received
from wareyard.protocol.roster import SETUP

# After any other lost message, the market still delivers its best answer so far.
_FATAL_IF_LOST = {Query.kind, Upload.kind, Delivery.kind, NoMatch.kind}


class UserSettings(Settings, frozen=True):
    """The `[users]` table."""

    visits: Annotated[int, Meta(ge=1, le=1000)] = 1
    cache_anchors: bool = False
    known_labels: Annotated[int, Meta(ge=0, le=10**9)] = 0
    oracle: Annotated[int, Meta(ge=1, le=10**9)] | None = None  # how many of them the oracle is scored on


@dataclass
class Answer:
    """How one query ended: with `predictions` for the user's rows, or else with a `failure`."""

    predictions: Floats | None = None
    alone: Floats | None = None  # the predictions of the first model by itself
    informed: Floats | None = None  # those made with the help of a few labels
    learnwares: tuple[int, ...] = ()
    estimate: float | None = None
    zeta: float | None = None
    fits: bool = True
    cut_short: str | None = None
    failure: str | None = "unanswered"
    anchors: list[int] = field(default_factory=list)  # those that it weighed
    zetas: list[float] = field(default_factory=list)  # by round


class User(Party):
    """Its visits follow one another, and each is an exchange, numbered from 0."""

    role = "user"

    def __init__(
        self,
        name: str,
        description: SpecificationRecipe,
        terms: Terms,
        settings: UserSettings,
        defences: Defences,
        uploads_in: Collection[str] = (),
        labels: KnownLabels | None = None,
        times: Sequence[float] = (),
    ) -> None:
        """`description` holds its rows. In the lanes `uploads_in` it sends their specification.

        With `times`, no visit opens before its time.
        """
        self._times, self._waiting = times, False
        self.name = name
        self._description, self._terms, self._settings = description, terms, settings
        self._defences, self._uploads_in = defences, uploads_in
        self._X, self._labels = description.X, labels
        self._answers: list[Answer] = []
        self._cache: dict[int, Specification] = {}
        self._upload: Upload | None = None
        self._weighing: Weighing | None = None
        self._choosing: Choosing | None = None

    def fork(self, lane: str) -> Self:
        forked = copy.copy(self)
        forked._defences, forked._answers, forked._cache = copy.deepcopy(self._defences), [], {}
        return forked

    def begin(self, port: Port) -> None:
        if port.lane != SETUP:
            self._visit(port)

    def receive(self, port: Port, got: Received) -> None:
        if self._waiting or got.exchange != len(self._answers) - 1:
            return
        match got.message:
            case Anchors() | Sketches() | Shortlist():
                port.send(got.sender, self._reply(port, got.message), got.exchange)
            case Delivery():
                self._use(port, got.message)
                self._visit(port)
            case NoMatch(reason):
                self._answers[-1].failure = f"no match: {reason}"
                self._visit(port)

    def wake(self, port: Port, token: int) -> None:
        self._visit(port)

    def lost(self, port: Port, notice: Lost) -> None:
        if not self._waiting and notice.exchange == len(self._answers) - 1 and notice.kind in _FATAL_IF_LOST:
            self._answers[-1].failure = f"{notice.kind} lost: {notice.cause}"
            self._visit(port)

    def outcome(self) -> list[Answer]:
        return self._answers

    @cached_property
    def _rows(self) -> Specification:
        return empirical(self._X, self._terms.gamma)

    def _visit(self, port: Port) -> None:
        """Open the next visit, if there is one. One that cannot be opened fails at once."""
        self._weighing = self._choosing = None
        while len(self._answers) < self._settings.visits:
            delay = self._times[len(self._answers)] - port.now if self._times else 0
            self._waiting = delay > 0 and not self._waiting
            if self._waiting:
                port.set_timer(delay)
                return
            self._answers.append(answer := Answer())
            if port.lane in self._uploads_in and not self._description.has_enough_rows(self._defences):
                answer.failure = "too few rows for a specification"
            elif port.send(port.roster.market, self._opening(port), len(self._answers) - 1):
                return
            else:
                answer.failure = "refused by the protocol"

    def _opening(self, port: Port) -> Message:
        if port.lane not in self._uploads_in:
            return Query(tuple(self._cache))
        if self._upload is None:
            self._upload = Upload(self._terms.pack(self._description.publish(self._defences, port)))
        return self._upload

    def _reply(self, port: Port, offer: Anchors | Sketches | Shortlist) -> Message:
        ids, offered = self._open(offer)
        anchors = [anchor for anchor in offered if anchor is not None]
        if len(anchors) < len(offered) or (weighing := self._start_weighing(port)) is None:
            return Decline()
        allowed = self._defences.allow_anchors(len(anchors))
        if not allowed:
            return Decline()
        if isinstance(offer, Shortlist):
            weighing = weighing.afresh()
        port.work(weighing.add(anchors[:allowed]))
        self._answers[-1].anchors.extend(ids[:allowed])
        self._answers[-1].zetas.append(weighing.mixture.zeta)
        if not isinstance(offer, Shortlist):
            # Sparse weights cannot say that the last anchors went unweighed. The length of dense ones does.
            return weighing.reply(
                self._terms, frugal=isinstance(offer, Sketches), dense=allowed < len(anchors)
            )
        self._choosing = Choosing(self._X, weighing.mixture, offer.errors.values)
        port.work(self._choosing.flops)
        return Choice(self._choosing.choose(self._terms.models, weighing.private))

    def _start_weighing(self, port: Port) -> Weighing | None:
        """This visit's, or None once the privacy budget is spent."""
        if self._weighing is None:
            with suppress(BudgetSpent):
                noise = self._defences.visit(len(self._X), self._terms.gamma, port.rng)
                self._weighing = Weighing(self._rows, noise)
        return self._weighing

    def _open(
        self, offer: Anchors | Sketches | Shortlist
    ) -> tuple[Sequence[int], list[Specification | None]]:
        """The anchors' ids and specifications. None is neither sent nor cached, or breaks the terms."""
        if isinstance(offer, Shortlist):
            return offer.finalists.ids, self._terms.unpack(offer.finalists)
        if isinstance(offer, Sketches):
            ids, sent = offer.anchors.ids, self._terms.unpack(offer.anchors)
            named = [not size for size in offer.anchors.sizes]
        else:
            ids, parts = (
                tuple(each.id for each in offer.anchors),
                [each.specification for each in offer.anchors],
            )
            sent = [None if not part or self._terms.objection(part) else part.specification for part in parts]
            named = [part is None for part in parts]
        if self._settings.cache_anchors:
            self._cache.update((id_, anchor) for id_, anchor in zip(ids, sent, strict=True) if anchor)
        return ids, [self._cache.get(ids[place]) if named[place] else each for place, each in enumerate(sent)]

    def _use(self, port: Port, delivery: Delivery) -> None:
        answer, choosing = self._answers[-1], self._choosing
        answer.learnwares = (delivery.learnware, *(each.learnware for each in delivery.companions))
        answer.estimate, answer.cut_short = delivery.estimate, delivery.cut_short
        # The finalists are more detailed than anything whose weights the market saw.
        judge = choosing or delivery
        answer.zeta, answer.fits = judge.zeta, judge.fits
        blind = delivery.cut_short and delivery.zeta is None
        if blind and any(earlier.predictions is not None for earlier in self._answers):
            answer.failure = "cut short before any answer, so the earlier model is kept"
            return
        chosen = choosing.chosen if choosing else (0,)
        parts = {chosen[0]: delivery.model}
        parts |= {each.candidate: each.model for each in delivery.companions if each.candidate in chosen[1:]}
        scores = self._run(port, parts)
        if not scores:
            answer.failure = "the model fails on the user's rows"
            return
        classifying, first = self._terms.classifying, next(iter(scores.values()))
        together = informed = first
        if choosing and len(scores) > 1:
            together, informed = choosing.combine(scores, classifying, self._labels)
        answer.predictions, answer.failure = decisions(together, classifying), None
        answer.informed = decisions(informed, classifying)
        answer.alone = decisions(first, classifying) if chosen[0] in scores else None

    def _run(self, port: Port, parts: Mapping[int, ModelPart]) -> dict[int, Floats]:
        """Each model's scores for the user's rows, but for any that fails on them."""
        scores = {}
        for place, part in parts.items():
            port.work(len(self._X) * part.model.flops)
            with suppress(ModelError):
                if part.model.outputs == (self._terms.classes or 1):
                    scores[place] = part.model.scores(self._X)
        return scores

"""A user has rows without labels. It asks the market for a model, and runs what it receives at home."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

from msgspec import Meta

from wareyard.base import Floats, Settings
from wareyard.methods.losses import decisions
from wareyard.methods.privacy import BudgetSpent
from wareyard.methods.rkhs import empirical
from wareyard.methods.specification import Specification
from wareyard.models.model import ModelError
from wareyard.parties.defences import Defences
from wareyard.parties.recipes import SpecificationRecipe
from wareyard.parties.weighing import Weighing
from wareyard.protocol.market_messages import Anchors, Decline, Delivery, NoMatch, Query, Upload
from wareyard.protocol.market_terms import Terms
from wareyard.protocol.parts import SpecPart
from wareyard.protocol.party import Lost, Party, Port, Received
from wareyard.protocol.roster import SETUP
from wareyard.protocol.schema import Message

# After any other lost message, the market still delivers its best answer so far.
_FATAL_IF_LOST = {Query.kind, Upload.kind, Delivery.kind, NoMatch.kind}


class UserSettings(Settings, frozen=True):
    """The `[users]` table."""

    visits: Annotated[int, Meta(ge=1, le=1000)] = 1
    cache_anchors: bool = False


@dataclass
class Answer:
    """How one query ended: with `predictions` for the user's rows, or else with a `failure`."""

    predictions: Floats | None = None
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
    ) -> None:
        """`description` holds its rows. In the lanes `uploads_in` it sends their specification."""
        self.name = name
        self._description, self._terms, self._settings = description, terms, settings
        self._defences, self._uploads_in = defences, uploads_in
        self._X = description.X
        self._answers: list[Answer] = []
        self._cache: dict[int, Specification] = {}
        self._upload: Upload | None = None
        self._weighing: Weighing | None = None

    def fork(self, lane: str) -> Self:
        forked = copy.copy(self)
        forked._defences, forked._answers, forked._cache = copy.deepcopy(self._defences), [], {}
        return forked

    def begin(self, port: Port) -> None:
        if port.lane != SETUP:
            self._visit(port)

    def receive(self, port: Port, got: Received) -> None:
        if got.exchange != len(self._answers) - 1:
            return
        match got.message:
            case Anchors():
                port.send(got.sender, self._weigh(port, got.message), got.exchange)
            case Delivery():
                self._use(port, got.message)
                self._visit(port)
            case NoMatch(reason):
                self._answers[-1].failure = f"no match: {reason}"
                self._visit(port)

    def lost(self, port: Port, notice: Lost) -> None:
        if notice.exchange == len(self._answers) - 1 and notice.kind in _FATAL_IF_LOST:
            self._answers[-1].failure = f"{notice.kind} lost: {notice.cause}"
            self._visit(port)

    def outcome(self) -> list[Answer]:
        return self._answers

    @cached_property
    def _rows(self) -> Specification:
        return empirical(self._X, self._terms.gamma)

    def _visit(self, port: Port) -> None:
        """Open the next visit, if there is one. One that cannot be opened fails at once."""
        self._weighing = None
        while len(self._answers) < self._settings.visits:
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

    def _weigh(self, port: Port, offer: Anchors) -> Message:
        offered = [self._open(anchor.id, anchor.specification) for anchor in offer.anchors]
        anchors = [anchor for anchor in offered if anchor is not None]
        if len(anchors) < len(offered):
            return Decline()
        try:
            if self._weighing is None:
                self._weighing = Weighing(
                    self._rows, self._defences.visit(len(self._X), self._terms.gamma, port.rng)
                )
        except BudgetSpent:
            return Decline()
        allowed = self._defences.allow_anchors(len(anchors))
        if not allowed:
            return Decline()
        port.work(self._weighing.add(anchors[:allowed]))
        self._answers[-1].anchors.extend(anchor.id for anchor in offer.anchors[:allowed])
        self._answers[-1].zetas.append(self._weighing.mixture.zeta)
        return self._weighing.reply(self._terms)

    def _open(self, anchor: int, part: SpecPart | None) -> Specification | None:
        """An anchor's specification, unless it is neither sent nor cached, or breaks the terms."""
        if part is None:
            return self._cache.get(anchor)
        if self._terms.objection(part):
            return None
        if self._settings.cache_anchors:
            self._cache[anchor] = part.specification
        return part.specification

    def _use(self, port: Port, delivery: Delivery) -> None:
        answer, model = self._answers[-1], delivery.model.model
        answer.learnwares, answer.estimate, answer.zeta = (
            (delivery.learnware,),
            delivery.estimate,
            delivery.zeta,
        )
        answer.fits, answer.cut_short = delivery.fits, delivery.cut_short
        blind = delivery.cut_short and delivery.zeta is None
        if blind and any(earlier.predictions is not None for earlier in self._answers):
            answer.failure = "cut short before any answer, so the earlier model is kept"
            return
        port.work(len(self._X) * model.flops)
        try:
            answer.predictions, answer.failure = (
                decisions(model.scores(self._X), self._terms.classifying),
                None,
            )
        except ModelError:
            answer.failure = "the model fails on the user's rows"

"""The market without a simulation: its own state machine and a user's, joined directly in this process."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wareyard.base import Floats, stream
from wareyard.errors import InputError, suggest
from wareyard.market import market
from wareyard.market.admission import REASONS, refusal
from wareyard.market.settings import MarketSettings
from wareyard.methods.losses import decisions
from wareyard.methods.specification import MAX_POINTS, Specification, SpecificationSettings
from wareyard.models.foreign import as_model
from wareyard.models.model import Model
from wareyard.parties.defences import Defences, PrivacySettings
from wareyard.parties.recipes import SpecificationRecipe
from wareyard.parties.user import User, UserSettings
from wareyard.protocol.budget import Room
from wareyard.protocol.market_messages import Refusal, Submit, Upload
from wareyard.protocol.market_terms import Terms
from wareyard.protocol.parts import ModelPart, SpecPart
from wareyard.protocol.party import Party, Port, Received
from wareyard.protocol.roster import SETUP, Member, Opening, Roster
from wareyard.protocol.schema import Message
from wareyard.runtime.threads import single_threaded

# A specification is searched with as this many rows: its points, each repeated by its weight.
_STAND_IN_ROWS = 4000
_NO_KEY = bytes(32)
_ROSTER = Roster(Opening((Member("market", "market", _NO_KEY, _NO_KEY),), (SETUP,), _NO_KEY))


@dataclass(frozen=True, eq=False)
class Match:
    """What a search found. `fits` is false if nothing in the market resembles the rows."""

    names: tuple[str, ...]  # of the delivered learnwares, the best first
    fits: bool
    zeta: float | None
    predictions: NDArray[Any] | None = field(repr=False)  # for the rows that were searched with
    _model: Model = field(repr=False)
    _market: "Market" = field(repr=False)

    @property
    def onnx(self) -> bytes:
        """The best model."""
        return self._model.onnx

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The best model's labels or values for any rows."""
        scores = self._model.scores(self._market._rows(X))
        return self._market._labels(decisions(scores, self._market._classes is not None))


class Market:
    """A market of models for one task: `classes` lists the labels, and is left out for regression.

    The first specification fixes the columns and the kernel. Nothing is encoded, signed or recorded.
    """

    def __init__(self, classes: Sequence[Hashable] | None = None, *, seed: int = 0) -> None:
        self._classes = None if classes is None else list(classes)
        if self._classes is not None and not 2 <= len(set(self._classes)) == len(self._classes):
            raise InputError("classes must list two or more labels, each once.")
        self._seed, self._settings = seed, MarketSettings()
        self._first: Specification | None = None
        self._submissions: dict[str, Submit] = {}
        self._closed: market.Market | None = None
        self._lanes: dict[str, market.Market] = {}

    def __len__(self) -> int:
        return len(self._submissions)

    def __repr__(self) -> str:
        task = "regression" if self._classes is None else f"{len(self._classes)} classes"
        return f"Market({len(self)} learnwares, {task})"

    def submit(self, model: Any, specification: Specification, name: str | None = None) -> str:
        """Admit a fitted estimator or an ONNX file, and return its name. A refusal raises `InputError`."""
        name = f"learnware-{len(self) + 1}" if name is None else str(name)
        if name in self._submissions:
            raise InputError(f"The market already has a learnware named {name!r}.")
        if not isinstance(specification, Specification):
            raise InputError("specification must be a Specification. Make one with Specification.fit(X).")
        terms = self._terms(self._first or specification)
        part = SpecPart.pack(specification, columns=_columns(specification, terms))
        with single_threaded():
            reason: Refusal | None = terms.objection(part)
            exported = None if reason else as_model(model, specification.points, self._classes)
            if exported is None or (reason := refusal(terms, exported, part)):
                raise InputError(f"{name!r} is refused: {REASONS[reason or 'fails']}.")
        self._first = self._first or specification
        self._submissions[name] = Submit(part, (ModelPart.pack(exported),))
        self._closed, self._lanes = None, {}
        return name

    def search(self, task: ArrayLike | Specification, method: str = "default") -> Match:
        """Find models for unlabelled rows, or for their specification, by any method of `market.method`."""
        if method not in market.METHODS:
            raise InputError(f"There is no method {method!r}. {suggest(method, market.METHODS)}")
        if self._first is None:
            raise InputError("The market is empty. Submit a learnware first.")
        terms, upload = self._terms(self._first), None
        if isinstance(task, Specification):
            upload = Upload(SpecPart.pack(task, columns=_columns(task, terms)))
            if objection := terms.objection(upload.specification):
                raise InputError(f"The search is refused: {REASONS[objection]}.")
            X = task.points.repeat(np.rint(task.weights * _STAND_IN_ROWS).astype(int), axis=0)
        else:
            X = self._rows(task)
        uploads_in = [method] if market.METHODS[method].uploads(self._settings) else []
        rows = SpecificationRecipe(X, SpecificationSettings(), terms.gamma, self._seed)
        user = User("user", rows, terms, UserSettings(), Defences(PrivacySettings()), uploads_in)
        with single_threaded():
            opened = self._open(method, terms)
            _converse(user, opened, method, self._seed, upload)
        answer = user.outcome()[0]
        if answer.predictions is None:
            raise InputError(f"The search failed: {answer.failure}.")
        found = [opened.stock.catalogue.learnwares[each] for each in answer.learnwares]
        predictions = None if upload else self._labels(answer.predictions)
        names = tuple(each.developer for each in found)
        return Match(names, answer.fits, answer.zeta, predictions, found[0].model, self)

    def _terms(self, first: Specification) -> Terms:
        columns = first.columns or tuple(map(str, range(first.points.shape[1])))
        classes = None if self._classes is None else len(self._classes)
        return Terms(
            columns, classes, first.gamma, SpecificationSettings(MAX_POINTS), models=self._settings.models
        )

    def _open(self, method: str, terms: Terms) -> market.Market:
        """The market as it answers by this method. It is indexed once, and again after a submission."""
        if self._closed is None:
            self._closed = market.Market(terms, self._settings, self._seed)
            for name, submission in self._submissions.items():
                self._closed.receive(_port(SETUP, self._seed, deque()), Received(name, 0, submission))
        if method not in self._lanes:
            self._lanes[method] = self._closed.fork(method)
            self._lanes[method].begin(_port(method, self._seed, deque()))
        return self._lanes[method]

    def _rows(self, X: Any) -> Floats:
        """Checked rows. A data frame's columns are taken by name, if the market has names."""
        first = cast(Specification, self._first)
        if first.columns and hasattr(X, "columns"):
            by_name = {str(name): name for name in X.columns}
            if lacking := [name for name in first.columns if name not in by_name]:
                raise InputError(f"The rows lack the market's column {lacking[0]!r}.")
            X = X[[by_name[name] for name in first.columns]]
        count = np.shape(X)[0] if np.ndim(X) else 0
        rows = Specification(X, np.full(count, 1 / max(count, 1)), first.gamma).points
        if rows.shape[1] != first.points.shape[1]:
            raise InputError(
                f"The rows have {rows.shape[1]} columns, and the market has {first.points.shape[1]}."
            )
        return rows

    def _labels(self, decided: NDArray[Any]) -> NDArray[Any]:
        return decided if self._classes is None else np.array(self._classes)[decided.astype(int)]


def _columns(specification: Specification, terms: Terms) -> tuple[str, ...]:
    """Columns without names are taken to be the market's, and a market without names takes any."""
    unnamed = terms.columns == tuple(map(str, range(len(terms.columns))))
    return terms.columns if unnamed else specification.columns or terms.columns


@dataclass
class _DirectPort:
    """A port with no link, clock or budget."""

    lane: str
    rng: np.random.Generator
    outbox: deque[Message]
    roster: Roster = _ROSTER

    def send(self, to: str, message: Message, exchange: int = 0) -> bool:
        self.outbox.append(message)
        return True

    def room(self, *_: object) -> Room:
        return Room()

    def work(self, flops: float) -> None:
        pass


def _port(lane: str, seed: int, outbox: deque[Message]) -> Port:
    return cast(Port, _DirectPort(lane, stream(seed, "direct"), outbox))


def _converse(user: Party, seller: Party, lane: str, seed: int, upload: Upload | None) -> None:
    """Runs one query to its end. `upload` is sent in place of a specification that the user fits."""
    asked: deque[Message] = deque()
    answered: deque[Message] = deque()
    user.begin(user_port := _port(lane, seed, asked))
    while asked:
        message = asked.popleft()
        message = upload if upload and isinstance(message, Upload) else message
        seller.receive(_port(lane, seed, answered), Received(user.name, 0, message))
        user.receive(user_port, Received(seller.name, 0, answered.popleft()))

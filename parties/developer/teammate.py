"""A developer that, when commissioned, calibrates a learnware with other developers as a peer."""

from collections import defaultdict
from typing import Self, cast

from wareyard.base import Ints
from wareyard.parties.developer.developer import Developer
from wareyard.parties.peer.local_model import LocalModel
from wareyard.parties.peer.session import Session
from wareyard.parties.peer.settings import PeerTerms
from wareyard.protocol.messages.hmr import Commission, model_tag
from wareyard.protocol.party import Lost, Party, Port, Received


class PeerDeveloper(Party):
    """Each commission is an exchange, and starts from the uncalibrated model."""

    role = "developer"

    def __init__(self, developer: Developer, ids: Ints, terms: PeerTerms) -> None:
        self.name = developer.name
        self._developer, self._ids, self._terms = developer, ids, terms
        self._trained: dict[int, LocalModel] = {}
        self._sessions: dict[int, Session] = {}
        # A teammate's commission may have arrived first.
        self._early: defaultdict[int, list[Received | Lost]] = defaultdict(list)

    def begin(self, port: Port) -> None:
        self._developer.begin(port)

    def receive(self, port: Port, got: Received) -> None:
        if isinstance(got.message, Commission):
            self._start(port, got.exchange, got.message)
        elif got.sender == port.roster.market:
            self._developer.receive(port, got)
        else:
            self._pass_on(port, got)

    def lost(self, port: Port, notice: Lost) -> None:
        if port.roster.market in (notice.sender, notice.recipient):
            self._developer.lost(port, notice)
        else:
            self._pass_on(port, notice)

    def fork(self, lane: str) -> Self:
        return type(self)(self._developer.fork(lane), self._ids, self._terms)

    def outcome(self) -> object:
        return self._developer.outcome()

    def _start(self, port: Port, exchange: int, commission: Commission) -> None:
        team = [port.roster.name(member) for member in commission.team]
        local = self._uncalibrated(port, commission.model).fork(self._terms.hmr.method)
        self._sessions[exchange] = session = Session(self.name, team, local, exchange)
        session.begin(port)
        for event in self._early.pop(exchange, []):
            self._pass_on(port, event)

    def _uncalibrated(self, port: Port, tag: int) -> LocalModel:
        """The learnware's learner is trained again: calibration needs more than the exported graph."""
        if tag not in self._trained:
            recipe = next(each for each in self._developer.recipes if model_tag(each.model()) == tag)
            local = LocalModel(
                recipe.X,
                cast(Ints, recipe.y),
                self._ids,
                recipe.learner,
                self._terms,
                self._developer.defences,
            )
            port.work(local.train(port.rng))
            self._trained[tag] = local
        return self._trained[tag]

    def _pass_on(self, port: Port, event: Received | Lost) -> None:
        session = self._sessions.get(event.exchange)
        if session is None:
            self._early[event.exchange].append(event)
            return
        had_ended = session.ending is not None
        if isinstance(event, Lost):
            session.lost(port, event)
        else:
            session.receive(port, event)
        if session.ending and not had_ended:
            port.send(port.roster.market, session.published, event.exchange)

"""A developer that, when commissioned, calibrates a learnware with other developers as a peer."""

from collections import defaultdict
from itertools import chain
from typing import cast

from wareyard.base import Ints
from wareyard.models.training.learners import Learner
from wareyard.parties.developer.developer import DeveloperParty
from wareyard.parties.peer.local_model import LocalModel
from wareyard.parties.peer.session import Session
from wareyard.parties.peer.settings import PeerTerms
from wareyard.protocol.messages.hmr import Commission, PeerModel, model_tag
from wareyard.protocol.party import Party
from wareyard.protocol.port import Lost, Port, Received

_DECLINED = PeerModel(1, (0,), None)


class Teammate(Party):
    """Each commission is an exchange, and starts from the learnware as it was submitted."""

    def __init__(self, developer: DeveloperParty, terms: PeerTerms, method: type[Session]) -> None:
        super().__init__(developer.home, developer.params)
        self._developer, self._terms, self._method = developer, terms, method
        self._picked: dict[int, LocalModel | None] = {}
        self._sessions: dict[int, Session] = {}
        # A teammate's commission may have arrived first.
        self._early: defaultdict[int, list[Received | Lost]] = defaultdict(list)

    def begin(self, port: Port) -> None:
        self._developer.begin(port)

    def wake(self, port: Port, token: int) -> None:
        self._developer.wake(port, token)

    def receive(self, port: Port, got: Received) -> None:
        if isinstance(got.message, Commission):
            self._start(port, got.exchange, got.message)
        elif got.sender != port.roster.market:
            self._pass_on(port, got)

    def lost(self, port: Port, notice: Lost) -> None:
        if port.roster.market not in (notice.sender, notice.recipient):
            self._pass_on(port, notice)

    def outcome(self) -> object:
        return self._developer.outcome()

    def _start(self, port: Port, exchange: int, commission: Commission) -> None:
        if commission.model not in self._picked:
            self._picked[commission.model] = self._find(port, commission.model)
        if (picked := self._picked[commission.model]) is None:
            port.send(port.roster.market, _DECLINED, exchange)
            return
        team = [port.roster.name(member) for member in commission.team]
        self._sessions[exchange] = session = self._method(self.name, team, picked.copy(), exchange)
        session.begin(port)
        for event in self._early.pop(exchange, []):
            self._pass_on(port, event)

    def _find(self, port: Port, tag: int) -> LocalModel | None:
        """None for a model that none of its recipes gives, such as one from another run: it cannot go on."""
        home = self._developer.home
        for recipe in chain(home.trained.values(), home.recipes):
            model = recipe.logged_model(port)
            if model_tag(model.digest) == tag:
                y, ids = cast(Ints, recipe.y), home.ids[: len(recipe.X)]
                learner = cast(Learner, recipe.learner)  # A scenario with teams has no private one.
                local = LocalModel(recipe.X, y, ids, learner, self._terms, home.defences)
                local.start_from(model, port.rng)
                return local
        return None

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

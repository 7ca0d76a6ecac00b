"""From the market to HMR: for a user whose weights fall on several developers, those calibrate as peers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from wareyard.market.market import Market, QueryId
from wareyard.market.search.base import Method, Search
from wareyard.market.search.elsi.loss_table import LossTable
from wareyard.models.model import ModelError
from wareyard.protocol.messages.elsi import Delivery, Interruption
from wareyard.protocol.messages.hmr import TEAM_LANE, Commission, PeerModel, model_tag
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.party import Cause, Lost, Port, Received

_LEAST_WEIGHT = 0.1  # Sampling noise alone can put a little weight on a stranger.
_LARGEST_TEAM = 8


@dataclass
class _Team:
    """It is settled once every developer has answered, or a message to or from one is lost."""

    learnwares: tuple[int, ...]
    waiting: list[tuple[QueryId, Search, Interruption | None]] = field(default_factory=list)
    models: dict[str, PeerModel] = field(default_factory=dict)
    settled: bool = False
    joined: ModelPart | None = None
    failure: Cause | None = None


class TeamSearch(Market):
    """Searches as the default method does. A team calibrates once, and serves every user who needs it."""

    def begin(self, port: Port) -> None:
        self._teams: list[_Team] = []  # by exchange
        self._exchanges: dict[tuple[int, ...], int] = {}
        if port.lane == TEAM_LANE:
            self._table = LossTable(self.state, self._flops)
        super().begin(port)

    def method(self, lane: str) -> Method:
        return super().method("default" if lane == TEAM_LANE else lane)

    def conclude(self, port: Port, query: QueryId, search: Search, cut_short: Interruption | None) -> None:
        learnwares = self._pick(search.mixture()) if port.lane == TEAM_LANE else ()
        if len(learnwares) < 2:
            super().conclude(port, query, search, cut_short)
            return
        if learnwares not in self._exchanges:
            self._commission(port, learnwares)
        team = self._teams[self._exchanges[learnwares]]
        team.waiting.append((query, search, cut_short))
        self._serve(port, team)

    def receive(self, port: Port, got: Received) -> None:
        if not isinstance(got.message, PeerModel):
            super().receive(port, got)
            return
        team = self._teams[got.exchange]
        team.models[got.sender] = got.message
        if len(team.models) == len(team.learnwares):
            team.settled, team.joined = True, self._join(team)
            self._serve(port, team)

    def lost(self, port: Port, notice: Lost) -> None:
        if notice.kind not in (Commission.kind, PeerModel.kind):
            super().lost(port, notice)
            return
        team = self._teams[notice.exchange]
        team.settled, team.failure = True, notice.cause
        self._serve(port, team)
        # A later user may find these developers within reach.
        if self._exchanges.get(team.learnwares) == notice.exchange:
            del self._exchanges[team.learnwares]

    def _pick(self, weights: Mapping[int, float]) -> tuple[int, ...]:
        """For each heavy specification, the one of its learnwares with the least estimated loss."""
        catalogue = self.state.catalogue
        picked: dict[str, int] = {}
        for anchor in sorted(weights, key=lambda anchor: -weights[anchor])[:_LARGEST_TEAM]:
            if weights[anchor] >= _LEAST_WEIGHT:
                candidates = np.array(catalogue.described_by[anchor])
                best = int(candidates[self._table.estimates(candidates, weights).argmin()])
                picked.setdefault(catalogue.learnwares[best].developer, best)
        return tuple(sorted(picked.values()))

    def _commission(self, port: Port, learnwares: tuple[int, ...]) -> None:
        exchange = self._exchanges[learnwares] = len(self._teams)
        self._teams.append(_Team(learnwares))
        members = [self.state.catalogue.learnwares[each] for each in learnwares]
        team = tuple(port.roster.id(member.developer) for member in members)
        port.work(self._flops.take())
        for member in members:
            port.send(member.developer, Commission(team, model_tag(member.model.load())), exchange)

    def _join(self, team: _Team) -> ModelPart | None:
        """None if a developer withheld its model, or if together they pass the limits on one model."""
        from wareyard.models.convert.max_model import join

        terms, answers = self.state.terms, [team.models[name] for name in sorted(team.models)]
        parties = [(each.classes, each.model.model) for each in answers if each.model]
        if len(parties) < len(answers) or terms.classes is None:
            return None
        try:
            return ModelPart.pack(join(parties, terms.classes), terms.compress)
        except ModelError:
            return None

    def _serve(self, port: Port, team: _Team) -> None:
        """Without a joint predictor that fits the budget, a user gets what the search would deliver."""
        while team.settled and team.waiting:
            query, search, cut_short = team.waiting.pop(0)
            if team.joined is None:
                super().conclude(port, query, search, cut_short or team.failure or "declined")
                continue
            pick = search.pick()
            delivery = Delivery(team.learnwares[0], team.joined, None, pick.zeta, pick.fits, cut_short)
            if port.size(query[0], delivery, query[1]) <= self.state.terms.delivery_bytes:
                self._reply(port, query, delivery)
            else:
                super().conclude(port, query, search, cut_short or "budget")

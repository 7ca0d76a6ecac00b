"""From the market to HMR: for a user whose weights fall on several developers, those calibrate as peers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from wareyard.market.market import MarketParty
from wareyard.market.search.base import QueryId
from wareyard.market.search.elsi.loss_table import LossTable
from wareyard.models.model import ModelError
from wareyard.protocol.messages.elsi import Delivery, Interruption
from wareyard.protocol.messages.hmr import Commission, PeerModel, model_tag
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.party import Party
from wareyard.protocol.port import Cause, Lost, Port, Received

_LEAST_WEIGHT = 0.1  # Sampling noise alone can put a little weight on a stranger.
_LARGEST_TEAM = 8


@dataclass
class _Team:
    """It is settled once all have answered, one has declined, or a message to or from one is lost."""

    learnwares: tuple[int, ...]
    waiting: list[tuple[QueryId, Interruption | None]] = field(default_factory=list)
    models: dict[str, PeerModel] = field(default_factory=dict)
    settled: bool = False
    joined: ModelPart | None = None
    failure: Cause | None = None


class TeamSearch(Party):
    """Takes over where any search of the market ends. A team calibrates once, for every user who needs it."""

    def __init__(self, market: MarketParty) -> None:
        super().__init__(market.home, market.params)
        self._market, self._state = market, market.home.state
        self._table = LossTable(self._state, market.home.flops)
        self._teams: dict[int, _Team] = {}  # by exchange, from 1: a developer submits in exchange 0
        self._exchanges: dict[tuple[int, ...], int] = {}
        market.conclude = self._conclude

    def begin(self, port: Port) -> None:
        self._market.begin(port)

    def receive(self, port: Port, got: Received) -> None:
        if not isinstance(got.message, PeerModel):
            self._market.receive(port, got)
            return
        team = self._teams[got.exchange]
        team.models[got.sender] = got.message
        if got.message.model is None or len(team.models) == len(team.learnwares):
            team.settled, team.joined = True, self._join(team)
            self._serve(port, team)

    def lost(self, port: Port, notice: Lost) -> None:
        if notice.kind not in (Commission.kind, PeerModel.kind):
            self._market.lost(port, notice)
            return
        team = self._teams[notice.exchange]
        team.settled, team.failure = True, notice.cause
        self._serve(port, team)
        # A later user may find these developers within reach.
        if self._exchanges.get(team.learnwares) == notice.exchange:
            del self._exchanges[team.learnwares]

    def outcome(self) -> object:
        return self._market.outcome()

    def _conclude(self, port: Port, query: QueryId, cut_short: Interruption | None) -> None:
        learnwares = self._pick(self._market.searches[query].mixture(), set(port.names("developer")))
        if len(learnwares) < 2:
            self._market.deliver(port, query, cut_short)
            return
        if learnwares not in self._exchanges:
            self._commission(port, learnwares)
        team = self._teams[self._exchanges[learnwares]]
        team.waiting.append((query, cut_short))
        self._serve(port, team)

    def _pick(self, mixture: Mapping[int, float], present: set[str]) -> tuple[int, ...]:
        """For each heavy specification, its learnware of least estimated loss, if its developer is here."""
        catalogue = self._state.catalogue
        weights = {anchor: weight for anchor, weight in mixture.items() if anchor in catalogue.specifications}
        picked: dict[str, int] = {}
        for anchor in sorted(weights, key=lambda anchor: -weights[anchor])[:_LARGEST_TEAM]:
            if weights[anchor] >= _LEAST_WEIGHT:
                candidates = np.array(catalogue.described_by[anchor])
                best = int(candidates[self._table.estimates(candidates, weights).argmin()])
                picked.setdefault(catalogue.learnwares[best].developer, best)
        return tuple(sorted(learnware for developer, learnware in picked.items() if developer in present))

    def _commission(self, port: Port, learnwares: tuple[int, ...]) -> None:
        exchange = self._exchanges[learnwares] = 1 + len(self._teams)
        self._teams[exchange] = _Team(learnwares)
        members = [self._state.catalogue.learnwares[each] for each in learnwares]
        team = tuple(port.roster.id(member.developer) for member in members)
        for member in members:
            self._market.reply(
                port, (member.developer, exchange), Commission(team, model_tag(member.model.digest))
            )

    def _join(self, team: _Team) -> ModelPart | None:
        """None if a developer withheld its model, or if together they pass the limits on one model."""
        from wareyard.models.convert.max_model import join

        terms, answers = self._state.terms, [team.models[name] for name in sorted(team.models)]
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
            query, cut_short = team.waiting.pop(0)
            if team.joined is None or not self._state.catalogue.learnwares.keys() >= set(team.learnwares):
                self._market.deliver(port, query, cut_short or team.failure or "declined")
                continue
            answer = self._market.searches.pop(query).conclude(cut_short)
            if isinstance(answer, Delivery):
                # The search's ζ and verdict are about the user, and hold. Its estimate is of another model.
                joint = replace(
                    answer,
                    learnware=team.learnwares[0],
                    model=team.joined,
                    estimate=None,
                    companions=(),
                    generalist=None,
                )
                affordable = port.size(query[0], joint, query[1]) <= self._state.terms.delivery_bytes
                answer = joint if affordable else replace(answer, cut_short=cut_short or "budget")
            self._market.reply(port, query, answer)

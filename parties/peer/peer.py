"""A peer: it trains alone in the set-up, and calibrates with all the other peers in each method's lane."""

from typing import NamedTuple, Self, cast

from wareyard.parties.peer.local_model import LocalModel
from wareyard.parties.peer.session import Session
from wareyard.parties.peer.settings import Method
from wareyard.protocol.messages.hmr import Ending, PeerModel
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.party import Lost, Party, Port, Received
from wareyard.protocol.roster import SETUP


class PeerOutcome(NamedTuple):
    uncalibrated: PeerModel  # The default method never sends it, so the trace cannot tell.
    ending: Ending | None
    decided: bool  # whether it was this peer that ended the run


class Peer(Party):
    role = "peer"

    def __init__(self, name: str, local: LocalModel) -> None:
        self.name = name
        self._local = local
        self._session: Session
        self._uncalibrated: PeerModel | None = None

    def begin(self, port: Port) -> None:
        local = self._local
        if port.lane == SETUP:
            port.work(local.train(port.rng))
            return
        self._uncalibrated = PeerModel(
            len(local.y), tuple(local.classes.tolist()), ModelPart.pack(local.model)
        )
        self._session = Session(self.name, port.roster.names("peer"), local)
        self._session.begin(port)

    def receive(self, port: Port, got: Received) -> None:
        self._session.receive(port, got)

    def lost(self, port: Port, notice: Lost) -> None:
        self._session.lost(port, notice)

    def fork(self, lane: str) -> Self:
        return type(self)(self.name, self._local.fork(cast(Method, lane)))

    def outcome(self) -> PeerOutcome | None:
        if self._uncalibrated is None:
            return None
        return PeerOutcome(self._uncalibrated, self._session.ending, self._session.decided)

"""One party's side of HMR's Algorithm 1. `paper` and `default` fill in how a model is calibrated.

Peers open by broadcasting. From then on only the token's holder acts. It first waits for every model and
triple that the token says is under way; each either arrives or is reported lost, so no wait is endless.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from wareyard.errors import RunError
from wareyard.methods.hmr.margin import NOBODY, Margins
from wareyard.parties.peer import token as tokens
from wareyard.parties.peer.local_model import Example, LocalModel
from wareyard.parties.peer.view import View
from wareyard.protocol.budget import Room
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.hmr import (
    Ending,
    Finish,
    PeerModel,
    Token,
)
from wareyard.protocol.messages.terms import WirePrecision
from wareyard.protocol.messages.triple import Triple
from wareyard.protocol.port import Lost, Port, Received


class Session(ABC):
    """`ending` is set once this party knows why the calibration stopped, and `decided` if it stopped it."""

    precision: WirePrecision  # of models on the wire, unless the scenario says
    draws_a_row_again: bool

    def __init__(self, name: str, members: Sequence[str], local: LocalModel, exchange: int = 0) -> None:
        self.ending: Ending | None = None
        self.decided = False
        self.published: PeerModel  # this party's latest broadcast
        self._view = View(local.X, local.y, len(members), local.terms.classes)
        self._members = tuple(members)
        self._seats = {member: seat for seat, member in enumerate(members)}
        self._me = self._seats[name]
        self._others = [member for member in members if member != name]
        self._local = local
        self._settings = local.terms.hmr
        self._precision = self._settings.precision or self.precision
        self._exchange = exchange
        self._sendable = local.shareable.copy()
        self._settled: Counter[str] = Counter()  # by kind: messages for this party that came or were lost
        self._examples: dict[int, Example] = {}  # not yet calibrated on, by T
        self._found: list[Example] = []  # the same, from this party's own rows
        self._margins: Margins
        self._violating: np.ndarray
        self._held: Token | None = None
        self._passed: Token

    def begin(self, port: Port) -> None:
        self._open(port)
        self._advance(port)

    def receive(self, port: Port, got: Received) -> None:
        sender = self._seats[got.sender]
        match message := got.message:
            case PeerModel():
                self._view.update(sender, message)
            case Triple():
                self._examples[message.example] = _example(message)
            case Token():
                self._held = message
            case Finish():
                self.ending = message.reason
        self._settled[message.kind] += 1
        self._advance(port)

    def lost(self, port: Port, notice: Lost) -> None:
        if notice.recipient == self._members[self._me]:
            self._settled[notice.kind] += 1
            if notice.kind == Finish.kind:
                self.ending = notice.cause
            self._advance(port)
        elif notice.kind == Token.kind:
            self._lead(port, tokens.without(self._passed, self._seats[notice.recipient], notice.cause))

    @abstractmethod
    def _batch(self) -> int:
        """How many violations are gathered for one calibration, unless the scenario says."""

    @abstractmethod
    def _mends_local_violations(self, token: Token) -> bool:
        """Whether a row counts whose i⁺ and i⁻ are both this party."""

    @abstractmethod
    def _calibrate(self, examples: Sequence[Example], port: Port) -> int:
        """Trains again, now that these examples have joined the earlier ones. Returns the flops."""

    def _advance(self, port: Port) -> None:
        """Does whatever is no longer waiting for a message."""
        token, models = self._held, self._settled[PeerModel.kind]
        if token is None or models < token.broadcasts:
            return
        if self._settled[Triple.kind] >= token.seats[self._me].triples:
            self._held = None
            self._lead(port, self._act(port, token))

    def _open(self, port: Port) -> None:
        """Line 1."""
        self._publish(port, self._local.published(self._precision))
        if self._me == 0:
            self._held = tokens.first_token(len(self._members))

    def _lead(self, port: Port, token: Token) -> None:
        """Lines 3 and 4: keeps the token while the turn is this party's, then passes it on or finishes."""
        while True:
            if token.calibrating:
                peer = tokens.next_due(token, self._me)
                if peer is None:
                    token = tokens.next_batch(token, self._view.sizes)
                    continue
            else:
                spent = token.examples >= self._settings.budget
                full = spent or token.found >= (self._settings.batch or self._batch())
                peer = None if full else tokens.draw_peer(token, port.rng)
                if peer is None and token.found:
                    token = replace(token, calibrating=True)
                    continue
                if peer is None:
                    self.ending = "examples-spent" if spent else tokens.why_nothing_is_left(token)
                    self.decided = True
                    self._broadcast(port, Finish(self.ending))
                    return
            if peer != self._me:
                self._passed = token
                self._send(port, self._members[peer], token)
                return
            token = self._act(port, token)

    def _act(self, port: Port, token: Token) -> Token:
        if not token.calibrating:
            return self._sample(port, token)
        examples = [*self._found, *(self._examples[number] for number in sorted(self._examples))]
        self._found, self._examples = [], {}
        if examples:  # Lines 9 to 11. There may be none, if the triples were lost.
            self._local.examples += examples
            port.work(self._calibrate(examples, port))
            self._publish(port, self._local.published(self._precision))
        return tokens.after_calibration(token, self._me, bool(examples))

    def _sample(self, port: Port, token: Token) -> Token:
        """Lines 5 to 8."""
        seat = token.seats[self._me]
        if not seat.counted:
            self._find_violations(port, token)
        row = tokens.draw_row(seat, self._violating, port.rng)
        if row is not None:
            triples = self._triples(row, token.examples)
            if not self._affordable(port, [triple for peer, triple in triples.items() if peer != self._me]):
                return tokens.without(token, self._me, "budget")
            for peer, triple in triples.items():
                if peer == self._me:
                    self._found.append(_example(triple))
                else:
                    self._send(port, self._members[peer], triple)
            self._violating[row] = False
            self._sendable[row] &= self.draws_a_row_again
            token = tokens.after_violation(token, self._me, triples)
        return tokens.after_count(token, self._me, int(self._violating.sum()))

    def _find_violations(self, port: Port, token: Token) -> None:
        self._margins, flops = self._view.margins()
        port.work(flops)
        margin, positive, negative, _ = self._margins
        local = (positive == self._me) & (negative == self._me)
        mend_local = self._mends_local_violations(token)
        self._violating = (margin <= 0) & (positive != NOBODY) & np.where(local, mend_local, self._sendable)

    def _triples(self, row: int, number: int) -> dict[int, Triple]:
        positive, negative, rival = (int(field[row]) for field in self._margins[1:])
        x, y = Array.pack(self._local.X[row]), int(self._local.y[row])
        return {
            peer: Triple(x, y, rival, number, peer == positive, peer == negative)
            for peer in (positive, negative)
        }

    def _affordable(self, port: Port, triples: Sequence[Triple]) -> bool:
        size = sum(port.size(self._others[0], triple, self._exchange) for triple in triples)
        return not triples or self._room(port).covers(Room(size, len(triples), 0, len(triples), 0))

    def _room(self, port: Port) -> Room:
        return port.room(self._others[0], self._exchange, "calibration")

    def _publish(self, port: Port, published: PeerModel) -> None:
        self.published = published
        self._view.update(self._me, published)
        self._settled[PeerModel.kind] += 1
        self._broadcast(port, published)

    def _broadcast(self, port: Port, message: Message) -> None:
        for other in self._others:
            self._send(port, other, message)

    def _send(self, port: Port, to: str, message: Message) -> None:
        if not port.send(to, message, self._exchange):
            raise RunError(
                f"{self._members[self._me]} could not send a {message.kind!r}: the protocol refused it."
            )


def _example(triple: Triple) -> Example:
    return Example(triple.x.values, triple.y, triple.wrong, triple.positive, triple.negative)

"""Small parties for testing the protocol and the runtime apart from any method."""

import numpy as np

from wareyard.folders import RunFolder
from wareyard.protocol.definition import Lane, Protocol, Variant
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.triple import Triple
from wareyard.protocol.party import Home, Party
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.tables import BUILT_IN
from wareyard.protocol.wire import codec
from wareyard.runtime.simulation import simulate


def triple(number=0, width=4):
    return Triple(Array.pack(np.full(width, number + 0.5)), 0, 1, number, True, False)


def decode(kind, plains):
    """As the recipient of a built-in message of this kind would."""
    return codec.decode(next(rule for rule in BUILT_IN.rules.values() if rule.message.kind == kind), plains)


class Scripted(Home, Party):
    """Sends each (recipient, message, exchange) of its script when `lane` begins, and logs what happens."""

    def __init__(self, name, script=(), role="peer", lane=SETUP):
        self.name, self.role, self.script, self.lane = name, role, script, lane
        self.log = []

    def begin(self, port):
        self.log = []
        if port.lane == self.lane:
            for step in self.script:
                port.send(*step)

    def receive(self, port, got):
        self.log.append((port.now, got))

    def lost(self, port, notice):
        self.log.append((port.now, notice))

    def outcome(self):
        return self.log


class Faulty(Scripted):
    def receive(self, port, got):
        raise ZeroDivisionError("no rows left")


class Anything(Protocol):
    """Every built-in message is allowed. A scripted home is its own party."""

    roles = dict.fromkeys(["market", "developer", "user", "peer"], Party)
    rules = tuple(BUILT_IN.rules.values())

    def party(self, home):
        return home


class WithGuests(Variant):
    """Scripted parties join a protocol, under its own rules."""

    def party(self, home):
        return home if isinstance(home, Scripted) else super().party(home)


def invite(study, *guests):
    study.homes += guests
    study.lanes = [lane._replace(protocol=WithGuests(lane.protocol)) for lane in study.lanes]


def lanes_named(*names):
    return [Lane(name, Anything()) for name in (SETUP, *names)]


def play(folder, parties, lanes=(), **options):
    outcomes = simulate(parties, lanes_named(*lanes), RunFolder(folder), **options)
    return outcomes, Trace(folder)

"""Small parties for testing the protocol and the runtime apart from any method."""

import numpy as np

from wareyard.folders import RunFolder
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.hmr import Triple
from wareyard.protocol.party import Party
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.simulation import simulate


def triple(number=0, width=4):
    return Triple(Array.pack(np.full(width, number + 0.5)), 0, 1, number, True, False)


class Scripted(Party):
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


def play(folder, parties, lanes=(), **options):
    outcomes = simulate(parties, lanes, RunFolder(folder), **options)
    return outcomes, Trace(folder)

"""wareyard's round trips, with real messages and every check: RESULT CLIENTS ROUNDS WORKERS REPLY.

The reply `ids` echoes what came, as Flower's clients do. `weights` draws an array, which both ends check.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from wareyard.folders import RunFolder
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.elsi import Anchor, Anchors, Query, Weights
from wareyard.protocol.party import Party
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.backend import open_backend
from wareyard.runtime.simulation import simulate

# These make a message about 200 bytes: an id of this size takes five, and a weight four.
FIRST_ID, IDS, WEIGHTS = 2**20, 34, 42


class Server(Party):
    """Like Flower's server, it begins a round only when every reply to the last one is in."""

    name = role = "market"

    def __init__(self, clients, rounds):
        self.clients, self.rounds, self.heard, self.first_reply, self.ends = clients, rounds, 0, None, []

    def receive(self, port, got):
        self.heard += 1
        if self.heard == self.clients + 1:  # Each client's first message only says that it is there.
            self.first_reply = time.time()
        if self.heard % self.clients:
            return
        if self.first_reply:
            self.ends.append(time.time())
        if len(self.ends) < self.rounds:
            shared = [Anchor(FIRST_ID + IDS * len(self.ends) + place, None) for place in range(1, IDS)]
            for number, user in enumerate(port.roster.names("user")):
                # No two are alike, so the trace stores each.
                port.send(user, Anchors((Anchor(number, None), *shared)), got.exchange)

    def outcome(self):
        return {"first_reply": self.first_reply, "ends": self.ends}


class Client(Party):
    role = "user"

    def __init__(self, number, reply="ids"):
        self.name, self.reply = f"user:{number}", reply

    def begin(self, port):
        port.send("market", Query())

    def receive(self, port, got):
        if self.reply == "ids":
            port.send("market", Query(tuple([anchor.id for anchor in got.message.anchors])), got.exchange + 1)
        else:
            weights = port.rng.random(WEIGHTS)
            port.send("market", Weights(Array.pack(weights / weights.sum()), 0.0))


def main(result, clients, rounds, workers, reply):
    parties = [Server(clients, rounds), *(Client(number, reply) for number in range(clients))]
    with tempfile.TemporaryDirectory() as folder:
        with open_backend("ray", workers) as backend:
            found = simulate(parties, (), RunFolder(Path(folder)), backend=backend)["setup"]["market"]
        sizes = [entry.payload for entry in Trace(Path(folder)).messages() if entry.accepted][clients:]
    assert len(sizes) == 2 * clients * rounds
    result.write_text(json.dumps(found | {"payload": sum(sizes) / len(sizes)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:5]), sys.argv[5])

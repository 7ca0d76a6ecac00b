"""wareyard's round trips, with real messages and every check: RESULT CLIENTS ROUNDS WORKERS.

For each reply a client draws an array, which both ends check.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from wareyard.folders import RunFolder
from wareyard.protocol.definition import Lane, Protocol
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.elsi import SEARCH, Anchor, Anchors, Query, Weights
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.party import Home, Party
from wareyard.protocol.port import Port, Received
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.backend import open_backend
from wareyard.runtime.early.start import early_imports
from wareyard.runtime.garbage import rare_collections
from wareyard.runtime.simulation import simulate

# These make a message about 200 bytes: an id of this size takes five, and a weight four.
FIRST_ID, IDS, WEIGHTS = 2**20, 34, 42


class Server(Party):
    """Like Flower's server, it begins a round only when every reply to the last one is in."""

    def __init__(self, home: Home, params: dict[str, Any]) -> None:
        super().__init__(home, params)
        self.clients, self.rounds = params["clients"], params["rounds"]
        self.heard, self.ends = 0, []

    def receive(self, port: Port, got: Received) -> None:
        self.heard += 1
        if self.heard % self.clients:
            return
        if self.heard > self.clients:  # Each client's first message only says that it is there.
            self.ends.append(time.time())
        if len(self.ends) < self.rounds:
            shared = [Anchor(FIRST_ID + IDS * len(self.ends) + place, None) for place in range(1, IDS)]
            for number, user in enumerate(port.roster.names("user")):
                # No two are alike, so the trace stores each.
                port.send(user, Anchors((Anchor(number, None), *shared)), got.exchange)

    def outcome(self) -> dict[str, list[float]]:
        return {"ends": self.ends}


class Client(Party):
    def begin(self, port: Port) -> None:
        port.send("market", Query())

    def receive(self, port: Port, got: Received) -> None:
        weights = port.rng.random(WEIGHTS)
        port.send("market", Weights(Array.pack(weights / weights.sum()), 0.0))


class Echo(Protocol):
    roles = {"market": Server, "user": Client}
    rules = SEARCH

    def __init__(self, **params: int) -> None:
        self.params = params


def main(result: Path, clients: int, rounds: int, workers: int) -> None:
    terms = Terms(columns=(), classes=None, gamma=1.0)  # Nobody reads them.
    homes = [Home("market", "market", terms), *(Home(f"user:{n}", "user", terms) for n in range(clients))]
    lanes = [Lane(SETUP, Echo(clients=clients, rounds=rounds))]
    with tempfile.TemporaryDirectory() as folder:
        # Ray is started as `wareyard run` starts it.
        with (
            rare_collections(),
            early_imports("ray", None) as template,
            template.serving(open_backend("ray", workers)) as backend,
        ):
            found = simulate(homes, lanes, RunFolder(Path(folder)), backend=backend)[SETUP]["market"]
        sizes = [entry.payload for entry in Trace(Path(folder)).messages() if entry.accepted][clients:]
    assert len(sizes) == 2 * clients * rounds
    result.write_text(json.dumps(found | {"payload": sum(sizes) / len(sizes)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))

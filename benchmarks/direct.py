"""Plays a study's parties against each other with nothing in between: no links, sealing or trace.

The parties and their messages are the product's own, rounding included. Nothing is counted, and messages
arrive in the order of sending. That saves a third of the time where only the losses are wanted.
"""

from collections import deque
from unittest.mock import patch

from wareyard.base import stream
from wareyard.protocol.party import Party
from wareyard.protocol.roster import SETUP, Roster
from wareyard.runtime.direct import DirectPort, deliver, keyless_roster
from wareyard.scenarios.market.history import MarketHistory
from wareyard.scenarios.study import Scores, Study


class _NoTrace:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster

    def messages(self) -> tuple[()]:
        return ()


def play_directly(study: Study, seed: int) -> Scores:
    """The study's scores, with zero for all bytes and times."""
    roster = keyless_roster(study.parties, (SETUP, *study.lanes))
    outcomes = {SETUP: play_lane(list(study.parties), SETUP, roster, seed)}
    for lane in study.lanes:
        outcomes[lane] = play_lane([party.fork(lane) for party in study.parties], lane, roster, seed)
    held = study.parties[0].state.catalogue.learnwares.values()
    with patch.object(MarketHistory, "models", lambda _: (each.model.load() for each in held)):
        return study.score(outcomes, _NoTrace(roster))


def play_lane(parties: list[Party], lane: str, roster: Roster, seed: int) -> dict[str, object]:
    post = deque()
    seats = {
        each.name: (each, DirectPort(each.name, lane, roster, stream(seed, "party", each.name, lane), post))
        for each in parties
    }
    for party, port in seats.values():
        party.begin(port)
    deliver(post, seats)
    return {party.name: party.outcome() for party in parties}

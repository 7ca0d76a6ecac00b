"""Plays a study's parties against each other with nothing in between: no links, sealing or trace.

The parties and their messages are the product's own, rounding included. Nothing is counted, and messages
arrive in the order of sending. That saves a third of the time where only the losses are wanted.
"""

from types import SimpleNamespace
from unittest.mock import patch

from wareyard.protocol.definition import Lane
from wareyard.protocol.party import Home
from wareyard.protocol.roster import SETUP
from wareyard.runtime import direct
from wareyard.runtime.scratch import ScratchFile
from wareyard.scenarios.market.history import MarketHistory
from wareyard.scenarios.study import Scores, Study


def play_directly(study: Study, seed: int) -> Scores:
    """The study's scores, with zero for all bytes and times."""
    market, (setup, *lanes) = study.homes[0], study.lanes
    market.move_in(ScratchFile())
    outcomes = {SETUP: play_lane(study.homes, setup, seed)}
    for lane in lanes:
        homes = [home.fork(lane.protocol.uses_setup) for home in study.homes]
        outcomes[lane.name] = play_lane(homes, lane, seed)
    held = market.state.catalogue.learnwares.values()
    no_trace = SimpleNamespace(roster=SimpleNamespace(market=market.name), messages=lambda: ())
    with patch.object(MarketHistory, "files", lambda _: (each.model.onnx for each in held)):
        return study.score(outcomes, no_trace)


def play_lane(homes: list[Home], lane: Lane, seed: int) -> dict[str, object]:
    parties = [lane.protocol.party(home) for home in homes]
    direct.play_directly(parties, lane, seed)
    return {party.name: lane.protocol.result(party) for party in parties}

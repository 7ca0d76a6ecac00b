"""The market alone, on the submissions and users of `market-10k`. Nothing is signed or traced."""

import time
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.suites.speed.markets import generated_market, lone_port
from wareyard.base import stream
from wareyard.cache import forget_everything
from wareyard.market.home import MarketHome
from wareyard.methods.losses import weighted_loss
from wareyard.models.model import Model
from wareyard.parties.user.home import UserHome
from wareyard.protocol.definition import Lane
from wareyard.protocol.messages.elsi import Submit
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.port import Received
from wareyard.protocol.roster import SETUP
from wareyard.runtime.direct import play_directly
from wareyard.runtime.scratch import ScratchFile
from wareyard.scenarios.market.protocols import Submission, searches


class Bench:
    """Its times are processor time."""

    def __init__(self, learnwares: int, folder: Path) -> None:
        study, self.submitted, self.users = generated_market(learnwares, folder)
        self._terms, self._scenario = study.terms, study.scenario
        self._lanes = {
            name: Lane(name, each) for name, each in searches(study.scenario.market.upload).items()
        }

    def build(self, method: str, grown: bool = False) -> float:
        """Unpacks, checks, admits and indexes every submission, with every memo empty at first.

        A grown market takes its submissions one by one, in a random order, while it serves.
        """
        forget_everything()
        start = time.process_time()
        home = MarketHome(self._terms, self._scenario.market, self._scenario.seed)
        home.move_in(ScratchFile())
        setup, serving = Lane(SETUP, Submission()), self._lanes[method]
        self._market = serving.protocol.party(home)
        registrar = self._market if grown else setup.protocol.party(home)
        port = lone_port(serving if grown else setup)
        for number, place in enumerate(stream(0, "arrivals").permutation(len(self.submitted))):
            key, points, models = self.submitted[place]
            parts = tuple(ModelPart.pack(Model.from_bytes(onnx)) for onnx in models)
            registrar.receive(port, Received(*key, Submit(SpecPart(points), parts)))
            port.outbox.clear()
            if grown and not number:  # An empty market has no method to keep up to date.
                self._market.begin(port)
        self._market.begin(lone_port(serving))
        return time.process_time() - start

    @property
    def learnwares(self) -> int:
        return len(self._market.home.state.catalogue.ids)

    def ask(self, home: UserHome, method: str) -> tuple[float, Any]:
        """The time of both sides' work, lazy refinement included, and the user's answer."""
        lane = self._lanes[method]
        user = lane.protocol.party(home.fork(with_setup=True))
        start = time.process_time()
        play_directly([self._market, user], lane, self._scenario.seed)
        return time.process_time() - start, user.outcome()[0]

    def loss(self, method: str) -> float:
        """The users' mean RMSE."""
        answers = ((self.ask(user, method)[1], y) for user, y in self.users)
        return fmean(weighted_loss(answer.predictions, y, 1 / len(y), False) for answer, y in answers)

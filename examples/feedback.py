"""Users report how a delivered model did on their few labelled rows, and the market ranks by that."""

from collections import Counter, defaultdict
from typing import Annotated

import numpy as np

from wareyard.extend import Index, Message, ModelPart, Party, Protocol, Rule, between


class Ask(Message):
    pass


class Offer(Message):
    learnware: Index
    model: ModelPart


class Report(Message):
    learnware: Index
    loss: Annotated[float, between(0, 1e30)]


class RankingMarket(Party):
    def begin(self, port):
        self.learnwares = self.home.learnwares()
        self.reports, self.tried, self.offered = defaultdict(list), defaultdict(set), Counter()

    def receive(self, port, got):
        if isinstance(got.message, Report):
            self.reports[got.message.learnware].append(got.message.loss)
        elif new := [each for each in self.learnwares if each.id not in self.tried[got.sender]]:
            best = min(new, key=self.rank)
            self.tried[got.sender].add(best.id)
            self.offered[best.id] += 1
            port.send(got.sender, Offer(best.id, best.model), got.exchange)

    def rank(self, learnware):
        """By the mean reported loss. One that was never offered comes first, so that it gets a report."""
        return self.offered[learnware.id] > 0, np.mean(self.reports[learnware.id] or np.inf)


class Reviewer(Party):
    """It tries a few models, one in each exchange, and keeps the best."""

    def begin(self, port):
        self.losses = {}
        port.send("market", Ask())

    def receive(self, port, got):
        offer, (rows, y) = got.message, self.home.known_labels()
        scores = offer.model.model.scores(self.home.X[rows])
        errors = scores.argmax(axis=1) != y if self.home.terms.classes else np.abs(scores[:, 0] - y)
        self.losses[offer.model] = errors.mean()
        port.send("market", Report(offer.learnware, errors.mean()), got.exchange)
        if got.exchange + 1 < self.params.get("tries", 3):
            port.send("market", Ask(), got.exchange + 1)


class Feedback(Protocol):
    roles = {"market": RankingMarket, "user": Reviewer}
    rules = (
        Rule(Ask, "user", "market", before="idle", after="asked"),
        Rule(Offer, "market", "user", before="asked", after="offered", phase="delivery"),
        Rule(Report, "user", "market", before="offered", after="reported"),
    )

    def result(self, user):
        return min(user.losses, key=user.losses.get, default=None)

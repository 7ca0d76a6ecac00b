"""Each developer lists its model in one of two markets. A user asks both, and keeps the nearer answer."""

from typing import Annotated

import numpy as np

from wareyard.extend import Message, ModelPart, Party, Protocol, Rule, SpecPart, between


class Listing(Message):
    specification: SpecPart
    model: ModelPart


class Wanted(Message):
    specification: SpecPart


class Nearest(Message):
    model: ModelPart
    distance: Annotated[float, between(0, 2)]


def distance(one, other):
    """Between two specifications' kernel mean embeddings."""
    points, weights = np.vstack([one.points, other.points]), np.append(one.weights, -other.weights)
    kernel = np.exp(-one.gamma * ((points[:, None] - points) ** 2).sum(axis=2))
    return np.sqrt(max(weights @ kernel @ weights, 0))


class Seller(Party):
    def begin(self, port):
        market = port.names("market")[port.names("developer").index(self.name) % 2]
        for model in self.home.models(port):
            port.send(market, Listing(self.home.specification(port), model))


class Shop(Party):
    def begin(self, port):
        self.stock = []

    def receive(self, port, got):
        if isinstance(got.message, Listing):
            self.stock.append(got.message)
        elif self.stock:
            wanted = got.message.specification.specification
            gaps = [distance(wanted, each.specification.specification) for each in self.stock]
            port.send(got.sender, Nearest(self.stock[np.argmin(gaps)].model, min(gaps)))


class Buyer(Party):
    def begin(self, port):
        self.answers = []
        port.set_timer(self.params.get("opening_seconds", 5))  # The markets are stocked by then.

    def wake(self, port, token):
        for market in port.names("market"):
            port.send(market, Wanted(self.home.specification(port)))

    def receive(self, port, got):
        self.answers.append(got.message)


class TwoMarkets(Protocol):
    uses_setup = False
    roles = {"market": Shop, "developer": Seller, "user": Buyer}
    counts = {"market": 2}
    rules = (
        Rule(Listing, "developer", "market", phase="submission"),
        Rule(Wanted, "user", "market", before="idle", after="asked"),
        Rule(Nearest, "market", "user", before="asked", after="done", phase="delivery"),
    )

    def result(self, user):
        return min(user.answers, key=lambda answer: answer.distance).model if user.answers else None

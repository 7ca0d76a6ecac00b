"""Federated averaging (McMahan et al., 2017, Algorithm 1), with the market as the server.

The model has one hidden layer of ReLUs. Three things are added to the paper, so that one setting serves
tables of any scale: a numeric target is standardised, a step's gradient is clipped, and the rate
falls to zero.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wareyard.extend import (
    Array,
    Index,
    Lost,
    Message,
    ModelPart,
    Party,
    Port,
    Protocol,
    Received,
    Rule,
    at_most,
    between,
    derived_from,
)

Floats: TypeAlias = NDArray[Any]
Real: TypeAlias = Annotated[float, between(-1e300, 1e300)]
Weights: TypeAlias = Annotated[Array, at_most(2**23)]

LONGEST_GRADIENT = 1.0


class Enrol(Message, frozen=True):
    """A developer's number of rows, and the mean and variance of a numeric target."""

    rows: Annotated[int, between(1, 2**31)]
    mean: Real
    variance: Real


class GlobalWeights(Message, frozen=True):
    weights: Annotated[Weights, derived_from("developer")]
    rate: Real
    centre: Annotated[Real, derived_from("developer")]
    scale: Annotated[Real, derived_from("developer")]


class LocalWeights(Message, frozen=True):
    weights: Weights


class Request(Message, frozen=True):
    pass


class GlobalModel(Message, frozen=True):
    model: Annotated[ModelPart, derived_from("developer")]
    rounds: Index  # those in which at least one update arrived


def layers_of(weights: Floats, inputs: int, hidden: int) -> list[tuple[Floats, Floats]]:
    """Views of one vector. Each layer is a matrix whose last row is the biases."""
    first, second = np.split(weights, [(inputs + 1) * hidden])
    return [(each[:-1], each[-1]) for each in (first.reshape(inputs + 1, -1), second.reshape(hidden + 1, -1))]


class Client(Party):
    def begin(self, port: Port) -> None:
        y = self.home.y
        moments = (0.0, 1.0) if self.home.terms.classes else (y.mean(dtype=float), y.var(dtype=float))
        port.send("market", Enrol(len(y), *moments))

    def receive(self, port: Port, got: Received) -> None:
        """ClientUpdate: E epochs of minibatch descent, on the cross-entropy or half the squared error."""
        start = got.message
        assert isinstance(start, GlobalWeights)
        X, y, classes, batch = self.home.X, self.home.y, self.home.terms.classes, self.params["batch"]
        targets = y[:, None] == np.arange(classes) if classes else (y[:, None] - start.centre) / start.scale
        weights, gradient = start.weights.values.copy(), np.zeros_like(start.weights.values)
        (w1, b1), (w2, b2) = layers_of(weights, X.shape[1], self.params["hidden"])
        (dw1, db1), (dw2, db2) = layers_of(gradient, X.shape[1], self.params["hidden"])
        for _ in range(self.params["epochs"]):
            for rows in np.split(port.rng.permutation(len(X)), range(batch, len(X), batch)):
                x = X[rows]
                hidden = np.maximum(x @ w1 + b1, 0)
                scores = hidden @ w2 + b2
                if classes:
                    scores = np.exp(
                        np.maximum(scores - scores.max(axis=1, keepdims=True), -30)
                    )  # No denormals.
                    scores /= scores.sum(axis=1, keepdims=True)
                error = ((scores - targets[rows]) / len(rows)).astype(np.float32)
                back = (error @ w2.T) * (hidden > 0)
                dw1[:], db1[:], dw2[:], db2[:] = (
                    x.T @ back,
                    back.sum(axis=0),
                    hidden.T @ error,
                    error.sum(axis=0),
                )
                weights -= (
                    start.rate / max(1.0, float(np.linalg.norm(gradient)) / LONGEST_GRADIENT) * gradient
                )
        port.work(6 * self.params["epochs"] * len(X) * len(weights))
        port.send("market", LocalWeights(Array.pack(weights)))


class Server(Party):
    """A round ends when each of its developers has answered, or a message to or from it is lost."""

    def begin(self, port: Port) -> None:
        self.awaited = set(port.names("developer"))
        self.enrolled: dict[str, Enrol] = {}
        self.updates: dict[str, Floats] = {}
        self.waiting: list[str] = []
        self.rounds = self.averaged = 0
        self.trained: GlobalModel | None = None

    def receive(self, port: Port, got: Received) -> None:
        match got.message:
            case Enrol():
                self.enrolled[got.sender] = got.message
            case LocalWeights(weights):
                self.updates[got.sender] = weights.values
            case Request():
                self.waiting.append(got.sender)
        self.settle(port, got.sender)

    def lost(self, port: Port, notice: Lost) -> None:
        self.settle(port, notice.recipient if notice.sender == self.name else notice.sender)

    def settle(self, port: Port, party: str) -> None:
        if party in self.awaited:
            self.awaited.remove(party)
            if not self.awaited and self.enrolled:
                self.next_round(port)
        while self.trained and self.waiting:
            port.send(self.waiting.pop(0), self.trained)

    def next_round(self, port: Port) -> None:
        if not self.rounds:
            self.start(port)
        elif self.updates:
            names = sorted(self.updates)  # so that the order of arrival changes no sum
            shares = [self.enrolled[name].rows for name in names]
            self.weights = np.average([self.updates.pop(name) for name in names], axis=0, weights=shares)
            self.averaged += 1
            port.work(2 * len(names) * len(self.weights))
        if self.rounds == self.params["rounds"]:
            first, (weights, biases) = layers_of(
                self.weights, len(self.home.terms.columns), self.params["hidden"]
            )
            last = weights * self.scale, biases * self.scale + self.centre
            if self.averaged:  # The first weights are no answer.
                model = ModelPart.dense([first, last], softmax=bool(self.home.terms.classes))
                self.trained = GlobalModel(model, self.averaged)
            return
        rate = self.params["rate"] * (1 - self.rounds / self.params["rounds"])
        message = GlobalWeights(Array.pack(self.weights), rate, self.centre, self.scale)
        self.rounds += 1
        names = sorted(self.enrolled)
        self.awaited = {names[place] for place in port.rng.permutation(len(names))[: self.params["clients"]]}
        for name in sorted(self.awaited):
            port.send(name, message)

    def start(self, port: Port) -> None:
        """The target's pooled mean and spread, and Glorot's first weights."""
        rows, means, variances = np.array(
            [(e.rows, e.mean, e.variance) for _, e in sorted(self.enrolled.items())]
        ).T
        self.centre = float(np.average(means, weights=rows))
        self.scale = float(np.sqrt(np.average(variances + (means - self.centre) ** 2, weights=rows))) or 1.0
        inputs, hidden, outputs = (
            len(self.home.terms.columns),
            self.params["hidden"],
            self.home.terms.classes or 1,
        )
        self.weights = np.zeros((inputs + 1) * hidden + (hidden + 1) * outputs)
        for matrix, _ in layers_of(self.weights, inputs, hidden):
            matrix[:] = port.rng.normal(0, np.sqrt(2 / sum(matrix.shape)), matrix.shape)


class Asker(Party):
    model: ModelPart | None = None

    def begin(self, port: Port) -> None:
        port.send("market", Request())

    def receive(self, port: Port, got: Received) -> None:
        assert isinstance(got.message, GlobalModel)
        self.model = got.message.model
        if got.message.rounds < self.params["rounds"]:
            self.cut_short = f"trained for {got.message.rounds} of {self.params['rounds']} rounds"


class FedAvg(Protocol):
    name = "fedavg"
    uses_setup = False
    roles = {"market": Server, "developer": Client, "user": Asker}
    rules = (
        Rule(Enrol, "developer", "market", "idle", "ready", "training"),
        # After a lost message, the market still takes the developer to be training.
        Rule(
            GlobalWeights,
            "market",
            "developer",
            ("ready", "training"),
            "training",
            "training",
            opens_round=True,
        ),
        Rule(LocalWeights, "developer", "market", "training", "ready", "training"),
        Rule(Request, "user", "market", "idle", "asked"),
        Rule(GlobalModel, "market", "user", "asked", "done", "delivery"),
    )

    def result(self, party: Asker) -> ModelPart | None:
        return party.model

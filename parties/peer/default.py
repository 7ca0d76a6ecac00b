"""The default HMR: peers first calibrate on stand-ins drawn from each other's class specifications."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wareyard.base import Ints
from wareyard.methods.hmr.stand_ins import NO_CLASS, Points, Scattered, StandIns, Strokes
from wareyard.methods.privacy.gaussian import BudgetSpent
from wareyard.methods.rkme.specification import Specification
from wareyard.models.training.learners import Linear
from wareyard.parties.peer.local_model import Example, LocalModel
from wareyard.parties.peer.session import Session
from wareyard.protocol.messages.hmr import ClassSpecification, ClassSpecifications, Token
from wareyard.protocol.messages.parts import SpecPart
from wareyard.protocol.port import Port, Received

REPLAYS = 5  # How often each received example is shown in an epoch. The paper shows it once.
_BATCHES = 2
_CALIBRATION_SHARE = 3  # Each calibration runs for a third of the first training's epochs.
_VALUE_BYTES = {"float32": 4, "float16": 2, "8-bit": 1}
_CLASS_OVERHEAD_BYTES = 200


class ClassSummary(NamedTuple):
    label: int
    rows: int
    specification: Specification


class DefaultSession(Session):
    precision = "float16"
    draws_a_row_again = False  # It is replayed instead.

    def __init__(self, name: str, members: Sequence[str], local: LocalModel, exchange: int = 0) -> None:
        super().__init__(name, members, local, exchange)
        self._summaries: dict[int, list[ClassSummary]] = {}  # by seat, until the first calibration
        self._stand_ins: StandIns | None = None

    def begin(self, port: Port) -> None:
        own = self._summaries[self._me] = self._summarise(self._bytes_for_specifications(port), port.rng)
        packed = (
            ClassSpecification(label, rows, SpecPart.pack(each, self._precision)) for label, rows, each in own
        )
        self._broadcast(port, ClassSpecifications(tuple(packed)))
        self._advance(port)

    def receive(self, port: Port, got: Received) -> None:
        if isinstance(got.message, ClassSpecifications):
            self._summaries[self._seats[got.sender]] = [
                ClassSummary(each.label, each.rows, each.specification.specification)
                for each in got.message.classes
            ]
        super().receive(port, got)

    def _advance(self, port: Port) -> None:
        if self._me in self._summaries and self._settled[ClassSpecifications.kind] == len(self._others):
            own = self._summaries.pop(self._me)
            if others := [each for seat in sorted(self._summaries) for each in self._summaries.pop(seat)]:
                port.work(self._meet(own, others, port))
            self._open(port)
        super()._advance(port)

    def _batch(self) -> int:
        return max(1, -(-self._settings.budget // _BATCHES))

    def _mends_local_violations(self, token: Token) -> bool:
        return False

    def _calibrate(self, examples: Sequence[Example], port: Port) -> int:
        self._reserve_for([example.label for example in examples])
        return self._local.learn(-(-self._local.epochs // _CALIBRATION_SHARE), REPLAYS, port, self._stand_ins)

    def _reserve_for(self, labels: Sequence[int] | Ints) -> None:
        """One linear score cannot stand for classes on different sides, so it keeps them apart."""
        self._local.reserve_for(labels, apart=isinstance(self._local.learner, Linear))

    def _meet(self, own: Sequence[ClassSummary], others: Sequence[ClassSummary], port: Port) -> int:
        """The first calibration, on stand-ins for the other peers' rows."""
        local, points, terms = self._local, _table(others), self._local.terms
        if terms.hmr.stand_ins == "strokes" and terms.image_shape:
            self._stand_ins = Strokes(local.X, points, terms.image_shape)
            self._reserve_for([NO_CLASS])
        else:
            anchors = _table(own).points if own else local.X[:1]
            self._stand_ins = Scattered(local.X, local.y, anchors, points, terms.one_hot)
        self._reserve_for(points.labels)
        return self._calibrate([], port)

    def _bytes_for_specifications(self, port: Port) -> float:
        """What the budgets leave for each recipient, once the model that follows has been set aside."""
        room = self._room(port).bytes / len(self._others)
        if np.isinf(room):
            return room
        # The calibrated model is larger: by the reserved class, and for trees by what they learn.
        return room - 2 * port.size(self._others[0], self._local.published(self._precision), self._exchange)

    def _summarise(self, most_bytes: float, rng: np.random.Generator) -> list[ClassSummary]:
        """A specification for each class, but for one with too few rows to hide among."""
        local = self._local
        settings, gamma = local.terms.specification, local.terms.gamma
        point_bytes = _VALUE_BYTES[self._precision] * (local.X.shape[1] + 2)
        affordable = (most_bytes / len(local.classes) - _CLASS_OVERHEAD_BYTES) / point_bytes
        size = int(min(settings.size, affordable))
        if size < 1:
            return []
        groups = {int(label): local.X[local.y == label] for label in local.classes}
        if local.defences.private_specifications:
            try:
                fitted = local.defences.specifications(list(groups.values()), size, gamma, rng)
            except BudgetSpent:  # A developer has spent it all on its submission to the market.
                return []
        else:
            least = settings.min_rows_per_point
            groups = {label: X for label, X in groups.items() if len({x.tobytes() for x in X}) >= least}
            fitted = [Specification.fit(X, size, gamma, least, local.seed) for X in groups.values()]
        return [
            ClassSummary(label, len(X), each) for (label, X), each in zip(groups.items(), fitted, strict=True)
        ]


def _table(summaries: Sequence[ClassSummary]) -> Points:
    return Points(
        np.concatenate([each.specification.points for each in summaries]),
        np.concatenate([np.full(len(each.specification.points), each.label) for each in summaries]),
        np.concatenate([each.rows * each.specification.weights for each in summaries]),
    )

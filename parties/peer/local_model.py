"""A peer's own side of HMR: its rows, its model, and what it has been told. Nothing is sent from here."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats, Ints
from wareyard.methods.hmr.stand_ins import NO_CLASS, Points, Scattered, StandIns, Strokes
from wareyard.methods.privacy.gaussian import BudgetSpent
from wareyard.methods.rkme.specification import Specification
from wareyard.models.calibration.additive import AdditiveScorer
from wareyard.models.calibration.base import Trainer
from wareyard.models.calibration.calibrators import Custom, PeerLearner, calibrator
from wareyard.models.model import Model
from wareyard.models.training.learners import Linear
from wareyard.parties.defences import Defences
from wareyard.parties.peer.settings import Method, PeerTerms
from wareyard.protocol.messages.hmr import PeerModel
from wareyard.protocol.messages.parts import ModelPart

# How often the default method shows each received example in an epoch. The paper shows it once.
REPLAYS = 5
_CALIBRATION_SHARE = 3  # The default's calibrations each run for a third of the first training's epochs.
_UNMET = -1
_VALUE_BYTES = {"float32": 4, "float16": 2, "8-bit": 1}
_CLASS_OVERHEAD_BYTES = 200


class ClassSummary(NamedTuple):
    label: int
    rows: int
    specification: Specification


class Example(NamedTuple):
    """A triple (x, y, y⁻), and whether this peer is its i⁺, its i⁻ or both."""

    x: Floats
    label: int
    rival: int
    positive: bool
    negative: bool


class LocalModel:
    """hᵢ, with everything that it is trained on. Methods that train return the flops spent."""

    model: Model

    def __init__(
        self,
        X: Floats,
        y: Ints,
        ids: Ints,
        learner: PeerLearner | Custom,
        terms: PeerTerms,
        defences: Defences,
    ) -> None:
        self.X, self.y, self._ids = X, y, ids
        self.classes = np.unique(y)
        self.terms = terms
        self._learner = learner
        self._defences = defences
        self._calibrator: Trainer | None = None
        self._additive: AdditiveScorer | None = None
        # From global labels to local ones. The extra last entry serves `NO_CLASS`, which is -1.
        self._local = np.full(terms.classes + 1, _UNMET)
        self._local[self.classes] = np.arange(len(self.classes))
        self._seed = 0
        self._examples: list[Example] = []
        self._stand_ins: StandIns | None = None

    def train(self, rng: np.random.Generator) -> int:
        # Drawn once: a second specification of the same rows, fitted differently, would reveal more of them.
        self._seed = int(rng.integers(2**32))
        return self._learn(self._learner_state().epochs, 0, rng)

    def fork(self, method: Method) -> "LocalModel":
        """An independent copy for one method. It shares the rows, which nobody writes to."""
        forked = copy.deepcopy(
            self, {id(shared): shared for shared in (self.X, self.y, self._ids, self.terms)}
        )
        forked.terms = self.terms.under(method)
        step = self.terms.hmr.additive_step
        if method == "paper" and step is not None and isinstance(self._learner, Linear):
            forked._additive = AdditiveScorer(self._learner, self.X, self._local[self.y], step)
            forked.model = forked._additive.model()
        return forked

    @cached_property
    def shareable(self) -> NDArray[np.bool_]:
        """Which of the rows may go in a triple."""
        return self._defences.shareable(self.X, self._ids)

    def published(self) -> PeerModel:
        """The model as the others get it: rounded for the wire, or withheld if it would give rows away."""
        from wareyard.models.convert.precision import reduce

        model, precision = self.model, self.terms.hmr.wire_precision
        allowed = self._defences.may_send(model, self._with(self._examples)[0])
        if precision != "float32":
            model = reduce(model, "float16" if precision == "float16" else "int8")
        return PeerModel(
            len(self.y), tuple(self.classes.tolist()), ModelPart.pack(model) if allowed else None
        )

    def summarise(self, most_bytes: float, rng: np.random.Generator) -> list[ClassSummary]:
        """A specification for each class, but for one with too few rows to hide among."""
        settings, gamma = self.terms.specification, self.terms.gamma
        point_bytes = _VALUE_BYTES[self.terms.hmr.wire_precision] * (self.X.shape[1] + 2)
        affordable = (most_bytes / len(self.classes) - _CLASS_OVERHEAD_BYTES) / point_bytes
        size = int(min(settings.size, affordable))
        if size < 1:
            return []
        groups = {int(label): self.X[self.y == label] for label in self.classes}
        if self._defences.private_specifications:
            try:
                fitted = self._defences.specifications(list(groups.values()), size, gamma, rng)
            except BudgetSpent:  # A developer has spent it all on its submission to the market.
                return []
        else:
            least = settings.min_rows_per_point
            groups = {label: X for label, X in groups.items() if len({x.tobytes() for x in X}) >= least}
            fitted = [Specification.fit(X, size, gamma, least, self._seed) for X in groups.values()]
        return [
            ClassSummary(label, len(X), each) for (label, X), each in zip(groups.items(), fitted, strict=True)
        ]

    def meet(
        self, own: Sequence[ClassSummary], others: Sequence[ClassSummary], rng: np.random.Generator
    ) -> int:
        """The default method's first calibration, on stand-ins for the other peers' rows."""
        if not others:
            return 0
        points, terms = _table(others), self.terms
        if terms.hmr.stand_ins == "strokes" and terms.image_shape:
            self._stand_ins = Strokes(self.X, points, terms.image_shape)
            self._reserve_for([NO_CLASS])
        else:
            self._stand_ins = Scattered(
                self.X, self.y, _table(own).points if own else self.X[:1], points, terms.one_hot
            )
        self._reserve_for(points.labels)
        return self.calibrate([], rng)

    def calibrate(self, examples: Sequence[Example], rng: np.random.Generator) -> int:
        """Trains again on the peer's own rows and all that it has received; in the paper, for one epoch."""
        self._examples += examples
        if self._additive:
            for x, label, rival, positive, negative in examples:
                self._additive.update(
                    x, self._local[label] if positive else None, self._local[rival] if negative else None
                )
            self.model = self._additive.model()
            return 4 * len(examples) * self.X.shape[1]
        self._reserve_for([example.label for example in examples])
        if self.terms.hmr.method == "paper":
            return self._learn(1, 1, rng)
        return self._learn(-(-self._learner_state().epochs // _CALIBRATION_SHARE), REPLAYS, rng)

    def _learner_state(self) -> Trainer:
        """Made on first use, so that PyTorch is imported only where a network is trained."""
        self._calibrator = self._calibrator or calibrator(self._learner, self.terms.image_shape)
        return self._calibrator

    def _reserve_for(self, labels: Sequence[int] | Ints) -> None:
        """Gives local labels to the classes among these that the peer has not met."""
        # One linear score cannot stand for classes on different sides, so there the default keeps them apart.
        apart = self.terms.hmr.method == "default" and isinstance(self._learner, Linear)
        for label in np.unique(labels).astype(int):
            if self._local[label] == _UNMET:
                self._local[label] = self._local.max() + 1 if apart else len(self.classes)

    def _with(self, examples: Sequence[Example]) -> tuple[Floats, Ints]:
        if not examples:
            return self.X, self.y
        rows, labels = [each.x for each in examples], [each.label for each in examples]
        return np.concatenate([self.X, rows]), np.append(self.y, labels)

    def _learn(self, epochs: int, replays: int, rng: np.random.Generator) -> int:
        X, y = self._with(self._examples * replays)

        def lesson() -> tuple[Floats, Ints]:
            if self._stand_ins is None:
                return X, self._local[y]
            rows, labels = self._stand_ins.draw(rng)
            return np.concatenate([X, rows]), self._local[np.append(y, labels)]

        own, outputs = len(self.classes), int(self._local.max()) + 1
        self.model, flops = self._learner_state().learn(lesson, outputs, epochs, rng)
        if outputs > own + 1:
            from wareyard.models.convert.max_model import join

            self.model = join([(range(own), self.model)], own)
        return flops


def _table(summaries: Sequence[ClassSummary]) -> Points:
    return Points(
        np.concatenate([each.specification.points for each in summaries]),
        np.concatenate([np.full(len(each.specification.points), each.label) for each in summaries]),
        np.concatenate([each.rows * each.specification.weights for each in summaries]),
    )

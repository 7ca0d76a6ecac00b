"""A party's heavy work at home, done once in a process however many runs ask for it.

Each result depends on its recipe alone, so a sweep over protocol settings trains each model once, and
still gives the digests of separate runs.
"""

from dataclasses import dataclass
from functools import cached_property

from wareyard.base import Floats, Ints, stream
from wareyard.cache import remembered
from wareyard.methods.digest import digest_of
from wareyard.methods.rkme.specification import Specification, SpecificationSettings
from wareyard.models.model import Model
from wareyard.models.training.learners import DeveloperLearner
from wareyard.models.training.train import Allowance, train
from wareyard.parties.defences import Defences
from wareyard.protocol.port import Port
from wareyard.protocol.worklog import pack_arrays, unpack_arrays

# The model of computing time: passes over the rows, in units of one prediction or one kernel matrix.
_TRAINING_PASSES = 100
_FITTING_PASSES = 40


@dataclass(frozen=True, eq=False)
class ModelRecipe:
    """All that a trained model depends on. `classes` is None for regression."""

    learner: DeveloperLearner
    X: Floats
    y: Floats | Ints
    classes: int | None
    seed: int
    allowance: Allowance | None = None

    @cached_property
    def key(self) -> bytes:
        return digest_of(self.learner, self.X, self.y, self.classes, self.seed, self.allowance)

    def model(self) -> Model:
        return remembered(("trained", self.key), self.train, lambda model: len(model.onnx))

    def logged_model(self, port: Port) -> Model:
        """The same, and not trained again if the event is repeated."""
        return port.worklog.once("model", self.model, lambda model: model.onnx, Model.from_bytes)

    def train(self) -> Model:
        return train(
            self.learner, self.X, self.y, self.classes, stream(self.seed, "training"), self.allowance
        )

    def flops(self, model: Model) -> int:
        """What training is charged in virtual time."""
        return _TRAINING_PASSES * len(self.X) * model.flops


@dataclass(frozen=True, eq=False)
class SpecificationRecipe:
    """All that a fitted specification depends on."""

    X: Floats
    settings: SpecificationSettings
    gamma: float
    seed: int

    def publish(self, defences: Defences, port: Port) -> Specification:
        """The specification to send. A private one is paid for, so keep what this returns."""
        size, min_rows = self.settings.size, self.settings.min_rows_per_point
        port.work(_FITTING_PASSES * 2 * self.X.size * size)
        if defences.private_specifications:
            return defences.specifications([self.X], size, self.gamma, port.rng)[0]
        return port.worklog.once(
            "specification",
            lambda: remembered(
                ("fitted", digest_of(self.X, size, self.gamma, min_rows, self.seed)),
                lambda: Specification.fit(self.X, size, self.gamma, min_rows, self.seed),
                lambda fitted: fitted.points.nbytes + 2048,
            ),
            lambda fitted: pack_arrays(fitted.points, fitted.weights),
            self._unpack,
        )

    def has_enough_rows(self, defences: Defences) -> bool:
        """Whether there are rows enough for one point to stand for."""
        return defences.private_specifications or len(self.X) >= self.settings.min_rows_per_point

    def _unpack(self, data: bytes) -> Specification:
        points, weights = unpack_arrays(data)
        return Specification(points, weights, self.gamma)


def seed_for(seed: int, *names: str | int) -> int:
    """A recipe's seed. It does not come from a port, whose stream other work would advance."""
    return int(stream(seed, *names).integers(2**62))

"""The learners that a scenario can name, and their settings."""

import importlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeAlias, overload

from msgspec import Meta

from wareyard.base import Floats, Ints, Settings
from wareyard.errors import InputError, suggest
from wareyard.models.limits import first_line
from wareyard.models.training.openmp import import_lightgbm

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Width = Annotated[int, Meta(ge=1, le=2048)]

_HOW_TO_NAME = (
    "An import path looks like 'sklearn.ensemble.RandomForestClassifier'. "
    "A module of your own must be installed, or its folder on PYTHONPATH."
)
_READY_FILE = (
    "A scenario's parties train their own models. Submit a ready file to a wareyard.Market in Python."
)


class Kind(Settings, frozen=True, tag_field="kind", tag=str.lower):
    """A learner's settings. In a scenario, `kind` is the class's name in lower case."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Linear(Kind, frozen=True):
    """Logistic or ridge regression."""

    penalty: Positive = 1.0

    def logistic(self, X: Floats, y: Ints) -> Any:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return LogisticRegression(C=1 / self.penalty, max_iter=200).fit(X, y)


class LightGBM(Kind, frozen=True):
    trees: Annotated[int, Meta(ge=1, le=10_000)] = 50
    leaves: Annotated[int, Meta(ge=2, le=512)] = 15
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.15
    min_rows_per_leaf: Annotated[int, Meta(ge=1, le=10**9)] = 10


class Network(Kind, frozen=True):
    """A ReLU network trained by AdamW."""

    hidden: Annotated[tuple[Width, ...], Meta(min_length=1, max_length=8)] = (32,)
    epochs: Annotated[int, Meta(ge=1, le=10_000)] = 30
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.02
    decay: Annotated[float, Meta(ge=0, le=1)] = 0.1


class SVM(Kind, frozen=True):
    """An RBF machine. Its support vectors are training rows."""

    c: Positive = 1.0
    gamma: Positive | None = None


class Neighbours(Kind, frozen=True):
    """The mean label of the nearest rows. The model holds every training row."""

    k: Annotated[int, Meta(ge=1, le=1000)] = 5


class Estimator(Kind, frozen=True):
    """A class or function, by import path, that makes an object with `fit` which `export` can handle.

    It is fitted on an array of the encoded columns, with classes numbered from 0 or the target in its own
    units.
    """

    path: str
    params: dict[str, Any] = {}

    def check(self) -> None:
        """Reports a wrong path or parameter. It runs the user's code, so parsing must not call it."""
        with self.seeding(0):
            self.build(0)

    @contextmanager
    def seeding(self, seed: int) -> Iterator[None]:
        """PyTorch's layers draw from its one global stream. It is seeded here, and put back afterwards."""
        imported(self.path)
        if (torch := sys.modules.get("torch")) is None:
            yield
            return
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield

    def build(self, seed: int) -> Any:
        """A fresh estimator, in which every `random_state` that was left open is the seed."""
        make = imported(self.path)
        try:
            estimator = make(**self.params)
        except Exception as error:
            raise InputError(f"cannot make {self.path!r}: {first_line(error)}") from error
        if not hasattr(estimator, "fit"):
            raise InputError(
                f"{self.path!r} does not make an estimator: the result has no `fit`. "
                "A PyTorch module needs a method fit(X, y) that trains it."
            )
        if hasattr(estimator, "get_params"):
            unset = [name for name, value in estimator.get_params().items() if value is None]
            estimator.set_params(**{name: seed for name in unset if name.endswith("random_state")})
        return estimator


class Private(Kind, frozen=True):
    """Trained by noisy gradient descent. A developer divides its budget for models by `weight`."""

    steps: Annotated[int, Meta(ge=1, le=10_000)] = 160
    weight: Positive = 1.0


class PrivateLinear(Private, frozen=True, tag="private-linear"):
    """Logistic or linear regression."""

    steps: Annotated[int, Meta(ge=1, le=10_000)] = 60


class PrivateNetwork(Private, frozen=True, tag="private-network"):
    """A linear model, and one layer of ReLU units beside it."""

    hidden: Annotated[int, Meta(ge=2, le=2048)] = 16
    weight: Positive = 9.0


Learner: TypeAlias = Linear | LightGBM | Network | SVM | Neighbours | Estimator
DeveloperLearner: TypeAlias = Learner | PrivateLinear | PrivateNetwork
PrivateName: TypeAlias = Literal["private-linear", "private-network"]
Name: TypeAlias = Literal["linear", "lightgbm", "network", "svm", "neighbours"]
_NAMED: tuple[DeveloperLearner, ...] = (
    Linear(),
    LightGBM(),
    Network(),
    SVM(),
    Neighbours(),
    PrivateLinear(),
    PrivateNetwork(),
)


@overload
def resolve(learner: Name | Learner) -> Learner: ...
@overload
def resolve(learner: str | DeveloperLearner) -> DeveloperLearner: ...
def resolve(learner: str | DeveloperLearner) -> DeveloperLearner:
    """A bare name stands for that learner's default settings."""
    if not isinstance(learner, str):
        return learner
    known = {each.kind: each for each in _NAMED}
    if learner not in known:
        raise InputError(f"unknown learner {learner!r}. {suggest(learner, known)}")
    return known[learner]


def imported(path: str) -> Any:
    """The class or function that a dotted path names."""
    if ".py:" in path:
        raise InputError(f"cannot import {path!r}. {_HOW_TO_NAME}")
    module_name, _, name = path.rpartition(".")
    if module_name.partition(".")[0] == "lightgbm":
        import_lightgbm()
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # Importing runs the user's code.
        hint = _READY_FILE if name == "onnx" else _HOW_TO_NAME
        raise InputError(f"cannot import {path!r}: {first_line(error)}. {hint}") from error
    if not hasattr(module, name):
        public = (each for each in dir(module) if not each.startswith("_"))
        raise InputError(f"{module_name!r} has no {name!r}. {suggest(name, public)}")
    return getattr(module, name)

"""What a loss measures. Every metric is lower for better predictions, and NaN where it is undefined."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.methods.losses import decisions, weighted_loss
from wareyard.methods.sketch.labels import as_labels
from wareyard.scenarios.config.metric import OF_CLASSES, OF_NUMBERS

# Probabilities are float32, and scikit-learn clips those at the same place.
LEAST_PROBABILITY = float(np.finfo(np.float32).eps)


class Predicted(NamedTuple):
    """A class index or a value for each row, and the class probabilities behind them if there are any."""

    values: Floats
    shares: Floats | None = None

    @classmethod
    def of(cls, scores: Floats, classifying: bool) -> "Predicted":
        shares = as_labels(scores, True).astype(np.float32) if classifying else None
        return cls(decisions(scores, classifying), shares)

    def take(self, rows: Ints | slice) -> "Predicted":
        return Predicted(self.values[rows], None if self.shares is None else self.shares[rows])

    def probabilities(self, classes: int) -> Floats:
        """A bare decision is taken to be certain."""
        if self.shares is None:
            return (self.values[:, None] == np.arange(classes)).astype(np.float32)
        return self.shares


@dataclass(frozen=True)
class Metric:
    """`measure` takes the truth and the predictions, which have probabilities if it is `probabilistic`.

    `name` is the scenario's for a built-in metric, and `label` is what results call it.
    """

    name: str | None
    label: str
    classes: int | None
    measure: Callable[[Floats | Ints, Predicted], float]
    probabilistic: bool = False

    @property
    def usual(self) -> bool:
        """Whether it is the task's own metric, in which the market estimates losses."""
        return self.name in ("error-rate", "rmse")

    def defined(self, y: Floats | Ints) -> bool:
        """Whether even the right answers have a loss on these labels."""
        return not math.isnan(self._of(Predicted(y.astype(np.float64)), y))

    def loss(self, predicted: Predicted, y: Floats | Ints) -> float:
        """For labels on which it is `defined`."""
        if not math.isfinite(loss := self._of(predicted, y)):
            raise InputError(
                f"The metric {self.label} gave {loss} for some predictions, and a number for the right ones. "
                "A mean without those would flatter their method: give a finite number for them too."
            )
        return loss

    def _of(self, predicted: Predicted, y: Floats | Ints) -> float:
        if self.probabilistic and self.classes:
            predicted = Predicted(predicted.values, predicted.probabilities(self.classes))
        return self.measure(y, predicted)


def metric_named(name: str | None, classes: int | None) -> Metric:
    """A built-in metric. Without a name it is the error rate, or RMSE."""
    suitable = OF_CLASSES if classes else OF_NUMBERS
    name = name or suitable[0]
    if name not in suitable:
        raise InputError(
            f"metric {name!r} does not suit this task, which is "
            f"{'classification' if classes else 'regression'}. Choose from {', '.join(map(repr, suitable))}."
        )
    label, measure = _BUILT_IN[name]
    return Metric(name, label, classes, measure, name in ("log-loss", "auc"))


def _error_rate(y: Floats | Ints, predicted: Predicted) -> float:
    return float(weighted_loss(predicted.values, y, 1 / len(y), True))


def _balanced_error(y: Floats | Ints, predicted: Predicted) -> float:
    """The mean, over the classes that occur, of the error rate on each."""
    _, own, sizes = np.unique(y, return_inverse=True, return_counts=True)
    return float(np.mean(np.bincount(own, predicted.values != y) / sizes))


def _log_loss(y: Floats | Ints, predicted: Predicted) -> float:
    assert predicted.shares is not None
    given = predicted.shares[np.arange(len(y)), y.astype(int)].astype(np.float64)
    return float(-np.log(given.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)).mean())


def _one_less_auc(y: Floats | Ints, predicted: Predicted) -> float:
    """With more than two classes, the mean over those that occur of each against the rest."""
    assert predicted.shares is not None
    present = np.unique(y).astype(int)
    if len(present) < 2:
        return math.nan
    judged = present[1:] if predicted.shares.shape[1] == 2 else present
    return 1 - float(np.mean([_auc(predicted.shares[:, each], y == each) for each in judged]))


def _auc(scores: Floats, positive: np.ndarray) -> float:
    """The share of pairs in which the positive row scores higher. A tie counts as half."""
    negatives = np.sort(scores[~positive])
    below, up_to = (np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float((below + up_to).mean()) / (2 * len(negatives))


def _rmse(y: Floats | Ints, predicted: Predicted) -> float:
    return float(weighted_loss(predicted.values, y, 1 / len(y), False))


def _mae(y: Floats | Ints, predicted: Predicted) -> float:
    return float(np.abs(np.subtract(predicted.values, y, dtype=np.float64)).mean())


_BUILT_IN = {
    "error-rate": ("error rate", _error_rate),
    "balanced-error": ("balanced error", _balanced_error),
    "log-loss": ("log loss", _log_loss),
    "auc": ("1 - AUC", _one_less_auc),
    "rmse": ("RMSE", _rmse),
    "mae": ("MAE", _mae),
}

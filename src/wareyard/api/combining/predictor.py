"""What `combine` returns."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wareyard.api.combining.columns import Columns
from wareyard.api.combining.labels import as_labels, in_order
from wareyard.api.combining.standalone import standalone
from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.folders import write_whole
from wareyard.models.model import Model
from wareyard.scenarios.data.notes import count, some


class Predictor:
    """One classifier of all the parties' classes. It takes rows as their classifiers did.

    An array has the first party's columns. The predictor is not private: it lists the categories, and an SVM
    holds rows.
    """

    classes_: NDArray[Any]

    def __init__(self, model: Model, columns: Columns, classes: Sequence[Any]) -> None:
        self.classes_ = np.array(classes)
        self._model, self._columns, self._classes = model, columns, list(classes)

    def __repr__(self) -> str:
        return f"Predictor({len(self._classes):,} classes, {count(len(self._columns.names), 'column')})"

    def predict_proba(self, rows: Any) -> Floats:
        """For each row, a probability for each of `classes_`."""
        return self._scores(rows)

    def predict(self, rows: Any) -> NDArray[Any]:
        return self.classes_[self._scores(rows).argmax(axis=1)]

    def score(self, rows: Any, labels: Any) -> float:
        """The share of the rows that get their own label."""
        picked = self._scores(rows).argmax(axis=1)
        truth = as_labels(labels, len(picked))
        in_order([*self._classes, *truth])
        return float(np.mean([self._classes[at] == label for at, label in zip(picked, truth, strict=True)]))

    def save(self, path: str | Path) -> None:
        """Write an ONNX file that needs only ONNX Runtime.

        It takes `numbers` (float32, with NaN for a gap) and `words` (text, with "" for a gap), each if there
        are such columns, and gives `label` and `probabilities`. Its metadata `numbers`, `words` and `classes`
        are JSON lists of the columns and the classes, in order.
        """
        try:
            write_whole(
                Path(path).expanduser().resolve(), standalone(self._model, self._columns, self._classes)
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot write {path}: {getattr(error, 'strerror', 'it is no file')}."
            ) from error

    def _scores(self, rows: Any) -> Floats:
        columns = self._columns
        raw = columns.raw(columns.table(rows))
        places = zip(columns.words.items(), raw[:, len(columns.numbers) :].T, strict=True)
        if foreign := [name for (name, words), at in places if at.min() >= len(words) < at.max()]:
            warnings.warn(f"No party had any of the categories in {some(foreign)}.", stacklevel=3)
        return self._model.scores(raw)

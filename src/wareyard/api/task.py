"""Between a caller's rows and labels, and the numbers that a market's models take and give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.market.storage.database import Heading
from wareyard.methods.rkme.specification import Specification

_LARGEST = 1e30


@dataclass(frozen=True)
class Task:
    heading: Heading

    @property
    def classifying(self) -> bool:
        return self.heading.classes is not None

    @property
    def classes(self) -> int | None:
        return None if self.heading.classes is None else len(self.heading.classes)

    @property
    def named(self) -> bool:
        return self.heading.columns != numbered(len(self.heading.columns))

    def rows(self, X: Any) -> Floats:
        """Checked rows. A data frame's columns are taken by name, if the market has names."""
        columns = self.heading.columns
        if self.named and hasattr(X, "columns"):
            by_name = {str(name): name for name in X.columns}
            if lacking := [name for name in columns if name not in by_name]:
                advice = " Pass them through encode() first." * bool(self.heading.encodings)
                raise InputError(f"The rows lack the market's column {lacking[0]!r}.{advice}")
            X = X[[by_name[name] for name in columns]]
        count = np.shape(X)[0] if np.ndim(X) else 0
        rows = Specification(X, np.full(count, 1 / max(count, 1)), 1.0).points
        if rows.shape[1] != len(columns):
            raise InputError(f"The rows have {rows.shape[1]} columns, and the market has {len(columns)}.")
        return rows

    def labels(self, decided: NDArray[Any]) -> NDArray[Any]:
        classes = self.heading.classes
        if classes is None:
            return decided.astype(np.float64) + self.heading.offset if self.heading.offset else decided
        return np.array(classes)[decided.astype(int)]

    def targets(self, y: ArrayLike, rows: int) -> Floats | Ints:
        """The inverse of `labels`, checked."""
        given, classes = np.asarray(y, object), self.heading.classes
        if given.shape != (rows,):
            raise InputError(
                f"y must have one label for each of the {rows:,} rows, but its shape is {given.shape}."
            )
        if classes is not None:
            places = {label: place for place, label in enumerate(classes)}
            if strange := [label for label in given if label not in places]:
                raise InputError(f"y holds {strange[0]!r}, which is not one of the market's classes.")
            return np.array([places[label] for label in given])
        try:
            values = given.astype(np.float64)
        except (TypeError, ValueError):
            raise InputError("This market predicts values, so y must hold numbers.") from None
        if not np.isfinite(values).all():
            raise InputError("y has a missing or infinite value. Leave that row out.")
        if np.abs(values).max() > _LARGEST:
            raise InputError(f"y has a value beyond ±{_LARGEST:g}, which no model can give.")
        return values - self.heading.offset


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))

"""The model and the specification that a caller gives, and the columns that they take."""

import hashlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wareyard.api.elsewhere.tables import Table
from wareyard.api.learnware_format import read_specification
from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.methods.rkme.specification import Specification
from wareyard.models.convert import onnx_file
from wareyard.models.convert.adopt import adopt
from wareyard.models.convert.columns import names_of, places_of
from wareyard.models.export import classes_of, export
from wareyard.models.graph import Graph
from wareyard.models.limits import ModelError, first_line
from wareyard.models.model import Model
from wareyard.models.validation.check import constants, parse
from wareyard.scenarios.data.notes import count, some

_CHOOSE = "Name the target with --target, or the features with --features (in Python, target= or features=)."


class GivenModel:
    """An ONNX file's path or bytes, or a fitted object. `columns` and `classes` are those that it names."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, str | PathLike):
            given = _file(given)
        self.original = bytes(given) if isinstance(given, bytearray | memoryview) else given
        self.is_file = isinstance(self.original, Path | bytes)
        try:
            self.classes = classes_of(self.original)
        except ModelError as error:
            raise InputError(f"The model cannot be audited: {error}.") from None
        self.columns = () if self.is_file else tuple(names_of(given))
        self.is_regressor = self.classes is None and hasattr(given, "get_params")

    def export(self, members: Table) -> Model:
        try:
            if places_of(self.original, members.features) != list(range(len(members.features))):
                raise InputError(
                    f"The model takes the columns {some(self.columns)}, and features lists others."
                )
            return export(self.original, members.X)
        except ModelError as error:
            cause = str(error).partition(": ")[2] if str(error).startswith("cannot export") else str(error)
            about_columns = members.named and ("columns" in cause or "features" in cause)
            advice = f" It was given {some(members.features)}. {_CHOOSE}" if about_columns else ""
            raise InputError(f"The model cannot be audited: {cause.rstrip('.')}.{advice}") from None

    def digest(self, exported: Model) -> str:
        if isinstance(self.original, Path):
            return _digest(self.original)
        return hashlib.sha256(self.original if self.is_file else exported.onnx).hexdigest()

    def constants(self, exported: Model) -> list[Floats]:
        """An export leaves out what the scores do not need, but whoever gets the file gets that too."""
        if not self.is_file:
            return exported.tensors()
        try:
            return [*exported.tensors(), *constants(onnx_file.read(self.original).SerializeToString())]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The model has a damaged constant: {first_line(error)}.") from None

    @property
    def not_checked(self) -> str:
        if self.is_file:
            return "Text in the file, such as names and metadata."
        return "What the Python object holds beyond its ONNX export, such as a pickle of it would carry."


def with_both_classes(model: Model, X: Floats) -> Model:
    """For a lone score: the second class's probability or, if it leaves 0 to 1, its log-odds."""
    graph, scores = Graph(model.inputs), model.scores(X)
    score = adopt(graph, graph.INPUT, parse(model.onnx))
    if scores.min() < -1e-4 or scores.max() > 1 + 1e-4:
        return graph.finish(graph.both_classes(score), 2)
    return graph.finish(graph.affine(score, np.array([[-1.0, 1.0]]), np.array([1.0, 0.0])), 2)


class GivenSpecification:
    """A `Specification`, or the path of a file that `read_specification` reads."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, Specification):
            self._specification, self.digest = given, given.digest.hex()
        elif isinstance(given, str | PathLike):
            path = _file(given)
            self._specification, self.digest = read_specification(path), _digest(path)
        else:
            raise InputError(
                f"The specification must be a Specification or a file's path, and not {type(given).__name__}."
            )
        self.columns = self._specification.columns or ()

    def over(self, members: Table) -> Specification:
        """With its columns in the members' order. Other names are taken in order, if none is out of place."""
        given, features = self._specification, members.features
        if (width := given.points.shape[1]) != len(features):
            advice = f": {some(features)}. {_CHOOSE}" if members.named else "."
            raise InputError(
                f"The specification has {count(width, 'column')}, and the members {len(features):,}{advice}"
            )
        if set(self.columns) == set(features):
            places = [self.columns.index(each) for each in features]
            return Specification(given.points[:, places], given.weights, given.gamma)
        if _out_of_place(self.columns, features):
            raise InputError(
                f"The specification has the columns {some(self.columns)}, and not {some(features)}."
            )
        return given


def _out_of_place(names: Sequence[str], features: Sequence[str]) -> bool:
    return any(name in features and name != feature for name, feature in zip(names, features, strict=False))


def _file(given: str | PathLike[str]) -> Path:
    path = Path(given).expanduser()
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return path


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

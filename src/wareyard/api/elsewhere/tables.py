"""Reads the members or the controls: numbers just as they are given, and the target's cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.progress import Progress
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.cells.column import Column, match
from wareyard.scenarios.data.io.combine import ROW_NUMBERS
from wareyard.scenarios.data.io.read import read_source
from wareyard.scenarios.data.notes import Note, count, quote
from wareyard.scenarios.data.settings import DataSettings, ReadSettings

MAX_FILE_BYTES = 256 * 2**20
MAX_ROWS = 500_000
MAX_CELLS = 20_000_000
_LARGEST = 1e18
_ENCODE = "Give the columns as numbers, just as the model or the specification takes them"
_CHOOSE = "or choose others with --features (in Python, features=)"
# The readers' advice names a scenario's keys. Each is put in this command's terms, or left out.
_REWORDED = {
    r"data\.(?:features|categorical|target): there is no column": "There is no column",
    r"data\.read\.(\w+)": r"--read \1",
    r",? ?(?:List it in|List them in|Narrow) data\.\w+.*": "",
    r" data\.\w+ (?:overrides this|keeps them apart)\.": "",
}


@dataclass(frozen=True)
class Wanted:
    """Without `features`, all columns but the target are. `labels` keeps the target's cells as written."""

    features: tuple[str, ...]
    target: str | None
    labels: bool
    reading: ReadSettings


@dataclass(frozen=True, eq=False)
class Table:
    """`name` is "members" or "controls". An array's columns are not `named`, and are taken in order.

    `rearranged` says that the features stood in another order.
    """

    name: str
    X: Floats
    features: tuple[str, ...]
    named: bool
    rearranged: bool
    y: Column | None


def read_table(name: str, given: Any, wanted: Wanted, progress: Progress) -> Table:
    """From a file, a data frame, an array, or a pair of one of those and its labels."""
    progress.stage(f"Reading the {name}")
    given, labels = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    named = isinstance(given, str | PathLike) or hasattr(given, "columns")
    if not named:
        given = _as_frame(name, given, wanted.features)
        if wanted.target is not None and labels is None:
            raise InputError(f"The {name} are an array, with no column {wanted.target!r}. Pass (X, y).")
    target = wanted.target if labels is None else None
    columns = _read(name, given, wanted, target, progress)
    target = target and match(target, columns)
    y = columns[target] if target else None
    features = tuple(match(each, columns) or each for each in wanted.features) or tuple(
        each for each in columns if each != target and not ROW_NUMBERS.fullmatch(each)
    )
    if target in features:
        raise InputError(f"The target {quote(target or '')} is also one of the features.")
    if not features or len(set(features)) < len(features):
        raise InputError(f"The {name} need at least one feature column, and each only once.")
    rows = len(columns[features[0]].values)
    _check_size(name, rows, len(features))
    if labels is not None:
        y = _read_labels(name, labels, rows, wanted, progress)
    if y is not None:
        _check_complete(name, "The target", y)
    X = np.column_stack([_numbers(name, each, columns[each]).astype(np.float32) for each in features])
    rearranged = features != tuple(each for each in columns if each in features)
    return Table(name, X, wanted.features or features, named, rearranged, y)


def _as_frame(name: str, given: Any, features: Sequence[str]) -> pandas.DataFrame:
    shape = getattr(given, "shape", None) or np.array(given, object).shape
    if len(shape) != 2:
        raise InputError(
            f"The {name} must be a table's file, a data frame, an array of rows or a pair (X, y), and not "
            + (f"an array of shape {shape}." if shape else f"{type(given).__name__}.")
        )
    if features and shape[1] != len(features):
        raise InputError(f"The {name} have {count(shape[1], 'column')}, and {len(features):,} are needed.")
    _check_size(name, *shape)
    rows = given.toarray() if hasattr(given, "toarray") else np.asarray(given)
    return pandas.DataFrame(rows, columns=features or [f"x{place}" for place in range(shape[1])])


def _read(name: str, given: Any, wanted: Wanted, target: str | None, progress: Progress) -> dict[str, Column]:
    path, frame = ("", given) if hasattr(given, "columns") else (_checked_path(name, given), None)
    if shape := getattr(frame, "shape", None):
        _check_size(name, shape[0], len(wanted.features) or shape[1])
    if isinstance(frame, pandas.DataFrame):  # An estimator never sees the index.
        frame = frame.reset_index(drop=True)
    settings = DataSettings(
        path=path or (),
        target=target,
        features=wanted.features,
        categorical=(target,) if target and wanted.labels else (),
        read=wanted.reading,
    )
    notes: list[Note] = []
    try:
        source = read_source(settings, (), frame, notes)
    except InputError as error:
        mixed = isinstance(error, AmbiguousError) and error.key == "drop"
        advice = f" {_ENCODE}, {_CHOOSE}." if mixed else ""
        raise InputError(f"The {name}: {_reworded(str(error))}{advice}") from None
    if source.pixels is not None:
        raise InputError(f"The {name} are images. Give a table with a column for each input.")
    for note in notes[bool(path) :]:  # The first says which file was read.
        progress.note(f"  {_reworded(note)}")
    return source.columns


def _read_labels(name: str, labels: Any, rows: int, wanted: Wanted, progress: Progress) -> Column:
    cells = np.array(labels, object)
    if cells.shape not in ((rows,), (rows, 1)):
        raise InputError(f"The {name} have {rows:,} rows, and their labels have the shape {cells.shape}.")
    alone = Wanted((), "y", wanted.labels, wanted.reading)
    return _read(name, pandas.DataFrame({"y": cells.ravel()}), alone, "y", progress)["y"]


def _checked_path(name: str, given: str | PathLike[str]) -> str:
    path = Path(given).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"The {name}: there is no file {str(given)!r}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"The {name}' file passes the limit of {MAX_FILE_BYTES:,} bytes. Give a random sample."
        )
    return str(path)


def _check_size(name: str, rows: int, columns: int) -> None:
    if not rows:
        raise InputError(f"The {name} have no rows.")
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The {name} have {rows:,} rows of {count(columns, 'column')}, and the limits are {MAX_ROWS:,} "
            f"rows and {MAX_CELLS:,} cells. Give a random sample."
        )


def _reworded(text: str) -> str:
    for pattern, instead in _REWORDED.items():
        text = re.sub(pattern, instead, text)
    return text


def _numbers(name: str, feature: str, column: Column) -> Floats:
    what = f"Column {quote(feature)}"
    if column.kind == "date":
        raise InputError(f"{what} of the {name} holds dates. {_ENCODE}, {_CHOOSE}.")
    if column.kind == "category" and (words := [w for w in column.labels if w not in ("false", "true")]):
        word = words[-1]  # Labels that are numbers sort first.
        row = (column.values == column.labels.index(word)).argmax()
        raise InputError(
            f"{what} of the {name} holds the word {quote(word)} {_at(row)}. {_ENCODE}, {_CHOOSE}."
        )
    _check_complete(name, what, column)
    if column.kind == "category":
        return np.array([each == "true" for each in column.labels], float)[column.values]
    return column.values


def _check_complete(name: str, what: str, column: Column) -> None:
    if (gaps := ~column.present).any():
        first = "the first " if gaps.sum() > 1 else ""
        raise InputError(
            f"{what} of the {name} has {count(int(gaps.sum()), 'cell')} with no usable value, "
            f"{first}{_at(gaps.argmax())}. Fill the gaps as was done for training, or leave out such rows."
        )
    if (large := np.abs(column.values) > _LARGEST).any():
        raise InputError(f"{what} of the {name} has a value beyond ±{_LARGEST:g} {_at(large.argmax())}.")


def _at(row: Any) -> str:
    return f"in row {row} (counted from 0)"

"""The column to predict, and the task that it implies."""

import math

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.scenarios.data.cells.column import Column, match
from wareyard.scenarios.data.limits import MAX_CLASSES
from wareyard.scenarios.data.notes import Note, Private, count, quote, some
from wareyard.scenarios.data.settings import DataSettings, Task

# A numeric target with at most this many whole values is taken for class numbers.
MAX_CLASS_NUMBERS = 20
# Squared errors must fit float32, in which models predict.
MAX_TARGET = 1e18
# In standard deviations. Beyond this, rounding to float32 passes a ten-thousandth of one.
MOST_OFFSET = 2000


def infer_task(column: Column) -> Task:
    if column.kind == "category":
        return "classification"
    distinct = np.unique(column.values[column.present])
    few_and_whole = len(distinct) <= MAX_CLASS_NUMBERS and (distinct == np.round(distinct)).all()
    return "classification" if few_and_whole else "regression"


def read_target(name: str, column: Column, settings: DataSettings, kind: str, notes: list[Note]) -> Column:
    """The target as categories for classification, or as numbers for regression."""
    if not column.present.any():
        raise InputError(f"data.target: the column {quote(name)} is empty.")
    task = settings.task or ("classification" if settings.classes else infer_task(column))
    if settings.task is None and column.kind != "category":
        distinct = count(len(np.unique(column.values[column.present])), "distinct number")
        notes.append(
            Note(f"Inferred {task}: the target {quote(name)} has {distinct}. data.task overrides this.")
        )
    if task == "classification":
        return _classes(name, column.as_category(), settings)
    if kind == "hmr" or settings.classes:
        raise InputError(
            f"{'HMR' if kind == 'hmr' else 'data.classes'} needs classes, but the task on {quote(name)} is "
            'regression. If its values are classes, set data.task = "classification".'
        )
    if column.kind == "category":
        raise InputError(
            f"Regression needs numbers, but the target {quote(name)} holds {some(column.labels, 3)}."
        )
    if np.nanmax(np.abs(column.values)) > MAX_TARGET:
        raise InputError(f"The target {quote(name)} has values beyond ±{MAX_TARGET:g}. Use a larger unit.")
    if np.nanmin(column.values) == np.nanmax(column.values):
        raise InputError(f"The target {quote(name)} has the same value in every row.")
    return column


def offset_of(name: str, y: Floats | Ints, settings: DataSettings, notes: list[Note]) -> float:
    """What is taken off a numeric target, since float32 would spend all its digits on a large mean."""
    if settings.offset is not None:
        return settings.offset
    mean, spread = float(y.mean()), float(y.std())
    if not 0 < MOST_OFFSET * spread < abs(mean):
        return 0.0
    offset = round(mean, -math.floor(math.log10(spread)))
    notes.append(
        Note(
            f"The target {quote(name)} lies near ",
            Private(f"{offset:.15g}", "one large value"),
            ", so models learn its distance from that. data.offset overrides this.",
        )
    )
    return offset


def _classes(name: str, column: Column, settings: DataSettings) -> Column:
    if len(column.labels) > MAX_CLASSES:
        raise InputError(
            f"The target {quote(name)} has {len(column.labels):,} classes; the limit is {MAX_CLASSES:,}."
        )
    if not settings.classes:
        return column
    classes = tuple(dict.fromkeys(map(str, settings.classes)))
    found = [match(label, classes) for label in column.labels]
    if unknown := [label for label, known in zip(column.labels, found, strict=True) if known is None]:
        raise InputError(f"data.classes lacks {some(unknown)}. To leave classes out, use data.keep.")
    codes = np.array([*(classes.index(known) for known in found if known is not None), -1], np.int32)
    return Column("category", codes[column.values], classes)

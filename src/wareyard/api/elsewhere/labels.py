"""Matches a table's labels to a model's scores. Where that is in doubt, it asks for `classes`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from wareyard.api.elsewhere.tables import Table
from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.scenarios.data.cells.column import Column, match, tidy
from wareyard.scenarios.data.notes import count, quote, some

_ORDER = "the labels in the order of the model's scores, with --classes (in Python, classes=)."


def spelt(label: Any) -> str:
    """One spelling for 1, 1.0, "1,0" and True, since a file keeps no types."""
    text = tidy(str(label))
    if (truth := {"false": "0", "true": "1"}.get(text.casefold())) is not None:
        return truth
    whole, _, fraction = text.replace(",", ".").partition(".")
    with suppress(ValueError):
        if fraction == "0" * len(fraction) and not ("," in text and len(fraction) == 3):
            return str(int(whole))
    return text


def classes_for(
    own: list[Any] | None, given: Sequence[Any] | None, outputs: int, regressor: bool, tables: Sequence[Table]
) -> list[Any] | None:
    """The label of each score, or None for regression. A lone score with two classes is the second's.

    `own` are the labels that the model names, and `regressor` says that it is known to predict a value.
    """
    if given is not None:
        if regressor:
            raise InputError("The model is a regressor, so it has no classes.")
        return _checked(list(given), own, outputs)
    if own is not None and len(own) == max(outputs, 2):
        return own
    if regressor or (outputs == 1 and not all(_is_binary(each) for each in tables)):
        return None
    numbers = list(range(max(outputs, 2)))
    found = {spelt(each) for table in tables for each in _target(table).as_category().labels}
    if strange := sorted(found - set(map(str, numbers))):
        raise InputError(
            f"The model gives {outputs} scores and does not name their classes. The target holds "
            f"{quote(strange[0])}, so it does not number them from 0 either. Give {_ORDER}"
        )
    return numbers


def _is_binary(table: Table) -> bool:
    labels = _target(table).as_category().labels
    return len(labels) <= 2 and {spelt(each) for each in labels} <= {"0", "1"}


def _checked(given: list[Any], own: list[Any] | None, outputs: int) -> list[Any]:
    if len(given) != max(outputs, 2):
        raise InputError(f"The model gives {count(outputs, 'score')} a row, and classes lists {len(given)}.")
    if len(set(map(str, given))) < len(given):
        raise InputError(f"classes names a class twice: {some(map(str, given))}.")
    theirs, ours = [spelt(each) for each in own or ()], [spelt(each) for each in given]
    # Labels that only count from 0 may be an encoder's, and stand for any others.
    counting = theirs == list(map(str, range(len(theirs)))) and set(theirs) != set(ours)
    if theirs != ours and set(theirs) & set(ours) and not counting:
        raise InputError(
            f"The model's own classes are {some(theirs)}, in that order, and classes contradicts them."
        )
    return given


def class_numbers(table: Table, classes: Sequence[Any]) -> Ints:
    """Each row's place among the classes."""
    column = _target(table).as_category()
    written, plain = ({spell(each): at for at, each in enumerate(classes)} for spell in (str, spelt))
    places = []
    for code, label in enumerate(column.labels):
        near = match(spelt(label), plain) if len(plain) == len(classes) else None
        if label not in written and near is None:
            row = (column.values == code).argmax()
            raise InputError(
                f"The target of the {table.name} holds {quote(label)} in row {row} (counted from 0), which "
                f"is not among the model's classes: {some(map(str, classes))}. "
                f"If those are codes, give {_ORDER}"
            )
        places.append(written[label] if label in written else plain[near or ""])
    return np.array(places, np.int64)[column.values]


def values(table: Table) -> Floats:
    """The target of a model that predicts a value."""
    column = _target(table)
    if column.kind == "category" and set(column.labels) <= {"false", "true"}:
        return np.array([each == "true" for each in column.labels], float)[column.values]
    if column.kind != "number":
        raise InputError(
            f"The model gives one value a row, and the target of the {table.name} holds "
            f"{quote(column.as_category().labels[-1])}, which is not a number. If that value is the score "
            "of one of two classes, list them with --classes (in Python, classes=), and that one last."
        )
    return column.values


def _target(table: Table) -> Column:
    if table.y is None:
        raise InputError(
            f"The {table.name} have no labels. Name their column with --target (in Python, target=, or pass "
            "each table as a pair (X, y))."
        )
    return table.y

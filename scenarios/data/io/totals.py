"""Finds the rows that sum up other rows. A label only raises the suspicion: the arithmetic decides."""

import re
from collections import Counter

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from wareyard.base import Floats, Ints
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.cells.column import Cells
from wareyard.scenarios.data.cells.numbers import plain_numbers, read_numbers
from wareyard.scenarios.data.notes import quote

TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale?|totaal):?", re.IGNORECASE)
FOOTNOTE = re.compile(r"(sources?|notes?|quelle|fuente|fonte) ?:", re.IGNORECASE)
SUM = r"(?i)\b((sub|grand)?(total[es]?|totaal)|sum|(zwischen)?summe|gesamt|ergebnis)\b"
MEAN = r"(?i)^\s*(average|avg|mean|mittelwert|moyenne)\b"
LABEL_COLUMNS = 2
FOOTER_ROWS = 20
ROUNDING = {"sum": 1e-3, "mean": 2e-2}


def count_footers(columns: list[Cells]) -> int:
    """The last rows that are footnotes, or are labelled as totals by a word that no other row has."""
    tail = zip(*(cells[-FOOTER_ROWS - 1 :].to_pylist() for cells in columns), strict=True)
    for footers, row in enumerate(reversed(list(tail))):
        (place, first), *others = [(p, cell) for p, cell in enumerate(row) if cell.strip()]
        total = TOTAL.fullmatch(first.strip()) and pc.sum(pc.equal(columns[place], first)).as_py() == 1
        if not (
            total or (not others and len(row) > 2) or (FOOTNOTE.match(first) and len(others) + 1 < len(row))
        ):
            return footers
    return 0


def find_totals(name: str, columns: list[Cells], lines: Ints, skip: bool) -> NDArray[np.bool_]:
    """Subtotals and totals wherever they stand, means at the end, and a last row of sums with no label.

    Rows with one label stand or fall together, since among many a few add up by chance. So do all the
    phrases that occur once.
    """
    labels, found = columns[:LABEL_COLUMNS], np.zeros(len(columns[0]), bool)
    if len(found) < 3:
        return found
    sums, means = (np.array([pc.match_substring_regex(c, label) for c in labels]) for label in (SUM, MEAN))
    is_mean = means.any(axis=0) & np.logical_and.accumulate((sums | means).any(axis=0)[::-1])[::-1]
    sums[0, -1] |= not is_mean[-1] and not labels[0][-1].as_py().strip()
    suspects = np.flatnonzero(sums.any(axis=0) | is_mean)
    texts = [cells.take(suspects).to_pylist() for cells in labels]
    said = [
        texts[column][nth].strip() for nth, column in enumerate((sums | means)[:, suspects].argmax(axis=0))
    ]
    times = Counter(said)
    plain = {label for label in times if times[label] > 1 or len(label.split()) < 2 or TOTAL.fullmatch(label)}
    kinds = np.unique([label if label in plain else " " for label in said], return_inverse=True)[1]
    category = np.array([times[label] > 1 and not TOTAL.fullmatch(label) for label in said], bool)
    numbers = [
        _numbers(c) for c in columns if len(suspects) and not np.isnan(_numbers(c.take(suspects))).all()
    ]
    while len(suspects) and numbers:
        agree = sum(_votes(values, suspects, is_mean[suspects]) for values in numbers) > np.zeros(1)
        share = np.bincount(kinds, agree)[kinds] / np.bincount(kinds)[kinds]
        if (data := share <= 0.5).any():  # They belong to the others' sums, so the likeliest go first.
            data = data & category if (data & category).any() else share == share.min()
            suspects, kinds, category = suspects[~data], kinds[~data], category[~data]
            continue
        if not agree.all() and not skip:
            raise AmbiguousError(
                f"Line {lines[suspects[agree.argmin()]]} of {quote(name)} is labelled as a total but "
                'does not add up, though others like it do. Set data.read.totals to "skip" or "keep".',
                "read.totals",
                "skip",
            )
        found[suspects] = True
        break
    return found


def _numbers(cells: Cells) -> Floats:
    texts = pc.utf8_trim_whitespace(cells.combine_chunks())
    if (values := plain_numbers(texts)) is not None:
        return values
    numbers = read_numbers(texts)
    return numbers.values("," if numbers.marks == {","} else ".")


def _votes(values: Floats, suspects: Ints, is_mean: NDArray[np.bool_]) -> Floats:
    """For each suspect: 1 if its number sums up its group or the column, −1 if not, 0 if it has none."""
    stated, others = values[suspects], values.copy()
    others[suspects] = np.nan
    if np.isnan(others).all():
        return np.zeros(len(suspects))
    ends = np.append(suspects, len(values) - 1)
    groups = np.diff(np.nancumsum(others)[ends], prepend=0)
    sizes = np.diff(np.cumsum(~np.isnan(others))[ends], prepend=0)
    groups[sizes < 2] = np.nan  # equalling one neighbour proves nothing
    as_sum = [
        np.isclose(stated, total, ROUNDING["sum"]) for total in (groups[:-1], groups[1:], np.nansum(others))
    ]
    agrees = np.where(
        is_mean, np.isclose(stated, np.nanmean(others), ROUNDING["mean"]), np.any(as_sum, axis=0)
    )
    telling = ~np.isnan(stated) & (stated != 0)
    return np.where(agrees, 1.0, -1.0) * telling

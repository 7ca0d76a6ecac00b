"""Finds the rows that sum up other rows. A label only raises the suspicion: the arithmetic decides."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from wareyard.base import Floats, Ints
from wareyard.scenarios.data.cells.column import Cells
from wareyard.scenarios.data.cells.numbers import read_numbers

SUM = r"(?i)\b((sub|grand)?(total[es]?|totaal)|sum|(zwischen)?summe|gesamt|ergebnis)\b"
MEAN = r"(?i)^\s*(average|avg|mean|mittelwert|moyenne)\b"
LABEL_COLUMNS = 2
MOST_SHARE = 0.1  # with more such labels, they are a category
ROUNDING = {"sum": 1e-3, "mean": 2e-2}


def find_totals(columns: list[Cells]) -> NDArray[np.bool_]:
    """Subtotals and totals wherever they stand, means at the end, and a last row of sums with no label."""
    rows = len(columns[0])
    found = np.zeros(rows, bool)
    if rows < 1 / MOST_SHARE:
        return found
    sums, means = (
        np.any([pc.match_substring_regex(cells, label) for cells in columns[:LABEL_COLUMNS]], axis=0)
        for label in (SUM, MEAN)
    )
    means &= np.logical_and.accumulate((sums | means)[::-1])[::-1]
    sums[-1] |= not means[-1] and not columns[0][-1].as_py().strip()
    suspects = np.flatnonzero(sums | means)
    if not 0 < len(suspects) <= max(MOST_SHARE * rows, 3):
        return found
    votes = np.zeros(len(suspects))
    for cells in columns:
        if np.isnan(
            read_numbers(pc.utf8_trim_whitespace(cells.take(suspects).combine_chunks())).values(".")
        ).all():
            continue
        numbers = read_numbers(pc.utf8_trim_whitespace(cells.combine_chunks()))
        values = numbers.values("," if numbers.marks == {","} else ".")
        votes += _votes(values, suspects, means[suspects])
    found[suspects] = votes > 0
    return found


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

"""CSV that a spreadsheet opens as data, never as formulas, and that has one line for each row."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from wareyard.escaping import escaped
from wareyard.folders import write_whole
from wareyard.report.toolkit.blocks import Cell

# A spreadsheet that splits on semicolons starts a new cell after each, quotes or not.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    write_whole(path, csv_bytes(columns, rows))


def csv_bytes(columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """Numbers keep every digit, and missing ones are empty. Text like a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_safe, columns))
    writer.writerows(map(_safe, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _safe(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return _FORMULA.sub(r"\1'", escaped(cell))
    return cell if cell is None or math.isfinite(cell) else None

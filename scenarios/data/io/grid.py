"""Finds the table in the rows of a text file or a sheet: its header, and which rows are not data."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from wareyard.errors import InputError
from wareyard.scenarios.data.cells.marks import GAPS
from wareyard.scenarios.data.io.header import Row, extent, find_header
from wareyard.scenarios.data.io.table import RawTable, column_names
from wareyard.scenarios.data.io.totals import find_totals
from wareyard.scenarios.data.limits import check_table
from wareyard.scenarios.data.notes import count, first_few, quote

Remarks = dict[str, list[int]]  # what was done, and to which lines
Mender = Callable[[Iterator[Row], int, Remarks], Iterator[Row]]  # is given the data's rows and their width

HEAD_ROWS = 300
FOOTER_ROWS = 20
BATCH_CELLS = 2**17
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale?|totaal):?", re.IGNORECASE)
FOOTNOTE = re.compile(r"(sources?|notes?|quelle|fuente|fonte) ?:", re.IGNORECASE)


def read_grid(
    name: str, rows: Iterator[Row], header: int | None, notes: list[str], mend: Mender | None = None
) -> RawTable:
    """`header` is the line of the column names, 0 if there is none, or None to infer it."""
    rows = (row for row in rows if any(map(str.strip, row[1])))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return RawTable(name, {})
    check_table(quote(name), 0, max(extent(cells) for _, cells in head))
    names, start = find_header(name, head, header, notes)
    if names is None:
        width = max(extent(cells) for _, cells in head[start:])
        names = [f"column{place + 1}" for place in range(width)]
        notes.append(f"{quote(name)} has no header, so its columns are column1 to column{width}.")
    remarks: Remarks = defaultdict(list)
    body: Iterator[Row] = chain(head[start:], rows)
    body = mend(body, len(names), remarks) if mend else body
    columns, lines = _transpose(name, _data_rows(name, body, names, remarks), len(names))
    if (totals := find_totals(columns)).any():
        remarks["skipped {} of totals or means of other rows"] = lines[totals].tolist()
        columns, lines = [cells.filter(~totals) for cells in columns], lines[~totals]
    notes.extend(
        f"{quote(name)}: {what.format(count(len(at), 'line'))} ({first_few(at)})."
        for what, at in remarks.items()
    )
    named = {
        unique: cells
        for unique, written, cells in zip(column_names(names), names, columns, strict=True)
        if written.strip() or any(cell.strip() for cell in cells.unique().to_pylist())
    }
    return RawTable(name, named, lines)


def _data_rows(name: str, rows: Iterator[Row], names: list[str], remarks: Remarks) -> Iterator[Row]:
    """Rows of exactly one cell for each name. What is dropped or mended goes into `remarks`."""
    width = len(names)
    held: list[Row] = []  # rows that are totals or footnotes if no data follows them
    streak = 0
    for line, cells in rows:
        too_long = len(cells) > width and extent(cells) > width
        if (too_long or len(cells) < width) and _is_comment(cells[0]):
            remarks["skipped {} of comments"].append(line)
            continue
        if too_long:
            raise InputError(
                f"Line {line} of {quote(name)} has {extent(cells)} values for {width} columns. "
                "Quote values that hold the separator, or set data.read.separator or data.read.header."
            )
        if cells[0].strip("\ufeff ") == names[0] and [cell.strip() for cell in cells[1:width]] == names[1:]:
            remarks["skipped {} repeating the header"].append(line)
            continue
        held.append((line, cells))
        streak = streak + 1 if _is_footer(cells, width) else 0
        if not 0 < streak <= FOOTER_ROWS:
            for line, cells in held:
                if len(cells) < width:
                    remarks["read the absent last values of {} as missing"].append(line)
                yield line, cells if len(cells) == width else (cells + [""] * width)[:width]
            held.clear()
    if held:
        remarks["skipped {} of totals or footnotes at the end"] = [line for line, _ in held]


def _is_comment(first: str) -> bool:
    return (first.startswith("#") and first.lower() not in GAPS) or FOOTNOTE.match(first) is not None


def _is_footer(cells: list[str], width: int) -> bool:
    if len(cells) >= width and all(cells):  # the usual case, and quick
        return TOTAL.fullmatch(cells[0]) is not None
    filled = [cell for cell in map(str.strip, cells) if cell]
    return (len(filled) == 1 and width > 2) or bool(TOTAL.fullmatch(filled[0]) or FOOTNOTE.match(filled[0]))


def _transpose(name: str, rows: Iterator[Row], width: int) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Moves rows into Arrow a batch at a time: as Python strings they would take ten times the memory."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    lines, total = [np.zeros(0, np.int64)], 0
    while batch := list(islice(rows, max(BATCH_CELLS // width, 256))):
        total += len(batch)
        check_table(quote(name), total, width)
        lines.append(np.array([line for line, _ in batch]))
        flat = pa.array(list(chain.from_iterable(cells for _, cells in batch)), pa.large_string())
        for place, column in enumerate(chunks):
            column.append(flat.take(np.arange(place, len(flat), width)).cast(pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks], np.concatenate(lines)

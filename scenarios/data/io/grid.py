"""Turns the rows of a text file or a sheet into a table, without its titles, comments and totals."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from wareyard.errors import InputError
from wareyard.scenarios.data.cells.marks import GAPS
from wareyard.scenarios.data.io.header import Row, extent, find_header
from wareyard.scenarios.data.io.table import RawTable, column_names
from wareyard.scenarios.data.io.totals import FOOTNOTE, count_footers, find_totals
from wareyard.scenarios.data.limits import check_table
from wareyard.scenarios.data.notes import Note, about_file, count, first_few, quote
from wareyard.scenarios.data.settings import ReadSettings

Remarks = dict[str, list[int]]  # what was done, and to which lines
Mender = Callable[[Iterator[Row], int, Remarks], Iterator[Row]]  # is given the data's rows and their width
# Is given a line and the names. Gives the columns from there on, if each line is an ordinary row.
Bulk = Callable[[int, list[str]], list[pa.ChunkedArray] | None]

HEAD_ROWS = 300
BATCH_CELLS = 2**15
_PADDED = "read the absent last values of {} as missing"


def read_grid(
    name: str,
    rows: Iterator[Row],
    reading: ReadSettings,
    notes: list[Note],
    mend: Mender | None = None,
    bulk: Bulk | None = None,
) -> RawTable:
    rows = (row for row in rows if any(map(str.strip, row[1])))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return RawTable(name, {})
    check_table(quote(name), 0, max(extent(cells) for _, cells in head))
    names, start = find_header(name, head, reading.header, notes)
    remarks: Remarks = defaultdict(list)
    rest = bulk(head[-1][0], names) if bulk and len(head) == HEAD_ROWS else None
    body = iter(head[start:-1]) if rest else chain(head[start:], rows)
    columns, lines = _columns(name, mend(body, len(names), remarks) if mend else body, names, remarks)
    if rest:
        columns = [
            pa.chunked_array(own.chunks + more.chunks) for own, more in zip(columns, rest, strict=True)
        ]
        lines = np.append(lines, head[-1][0] + np.arange(len(rest[0])))
        check_table(quote(name), len(lines), len(names))
    if reading.totals != "keep":
        end = len(lines) - count_footers(columns)
        totals = find_totals(name, [cells[:end] for cells in columns], lines, reading.totals == "skip")
        remarks["skipped {} of totals or footnotes at the end"] = lines[end:].tolist()
        remarks["skipped {} of totals or means of other rows"] = lines[:end][totals].tolist()
        columns = [cells[:end].filter(~totals) if totals.any() else cells[:end] for cells in columns]
        lines = lines[:end][~totals]
        remarks[_PADDED] = lines[np.isin(lines, remarks[_PADDED])].tolist()
    notes += [
        about_file(name, f": {w.format(count(len(at), 'line'))} ({first_few(at)}).")
        for w, at in remarks.items()
        if at
    ]
    named = {
        unique: cells
        for unique, written, cells in zip(column_names(names), names, columns, strict=True)
        if written.strip() or any(cell.strip() for cell in cells.unique().to_pylist())
    }
    return RawTable(name, named, lines)


def _columns(
    name: str, rows: Iterator[Row], names: list[str], remarks: Remarks
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Moves rows into Arrow a batch at a time: as Python strings they would take ten times the memory."""
    width, lines = len(names), []
    chunks: list[list[pa.Array]] = [[] for _ in names]
    while batch := list(islice(rows, max(BATCH_CELLS // width, 256))):
        flat: list[str] = []
        for line, cells in batch:
            if len(cells) != width:
                comment = FOOTNOTE.match(cells[0]) or (cells[0][:1] == "#" and cells[0].lower() not in GAPS)
                if comment and (len(cells) < width or extent(cells) > width):
                    remarks["skipped {} of comments"].append(line)
                    continue
                if extent(cells) > width:
                    raise InputError(
                        f"Line {line} of {quote(name)} has {extent(cells)} values for {width} columns. Quote "
                        "values that hold the separator, or set data.read.separator or data.read.header."
                    )
                remarks[_PADDED] += [line] * (len(cells) < width)
                cells = (cells + [""] * width)[:width]
            if cells[0].strip("\ufeff ") == names[0] and [cell.strip() for cell in cells[1:]] == names[1:]:
                remarks["skipped {} repeating the header"].append(line)
                continue
            flat += cells
            lines.append(line)
        check_table(quote(name), len(lines), width)
        order = np.arange(len(flat)).reshape(-1, width).T
        by_column, size = pa.array(flat, pa.large_string()).take(order.ravel()), order.shape[1]
        for place, column in enumerate(chunks):
            column.append(by_column.slice(place * size, size))
    return [pa.chunked_array(column, pa.large_string()) for column in chunks], np.array(lines, np.int64)

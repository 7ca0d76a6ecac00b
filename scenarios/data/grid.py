"""Finds the table in the rows of a text file or a sheet: its header, and which rows are not data."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa

from wareyard.errors import InputError
from wareyard.scenarios.data.limits import check_table
from wareyard.scenarios.data.marks import MISSING_AMONG_NUMBERS, MISSING_ANYWHERE
from wareyard.scenarios.data.notes import count, first_few, quote
from wareyard.scenarios.data.table import Table, column_names

Row = tuple[int, list[str]]  # a line number and the cells on it

HEAD_ROWS = 300
FOOTER_ROWS = 20
BATCH_CELLS = 2**17
NUMBER_OR_DATE = re.compile(r"[-+−($€£¥ ]*[.,]?\d[\d\s.,:/'+\-eETZ]*[)%€]?")
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale?|totaal):?", re.IGNORECASE)
GAPS = frozenset(MISSING_ANYWHERE + MISSING_AMONG_NUMBERS)


def read_grid(name: str, rows: Iterator[Row], header: int | None, notes: list[str]) -> Table:
    """`header` is the line of the column names, 0 if there is none, or None to infer it."""
    rows = (row for row in rows if any(map(str.strip, row[1])))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise InputError(f"{quote(name)} is empty.")
    check_table(quote(name), 0, max(_extent(cells) for _, cells in head))
    names, start = _layout(name, head, header, notes)
    if names is None:
        width = max(_extent(cells) for _, cells in head[start:])
        names = [f"column{place + 1}" for place in range(width)]
        notes.append(f"{quote(name)} has no header, so its columns are column1 to column{width}.")
    remarks: dict[str, list[int]] = defaultdict(list)
    columns, lines = _transpose(name, _data_rows(name, chain(head[start:], rows), names, remarks), len(names))
    notes.extend(
        f"{quote(name)}: {what.format(count(len(at), 'line'))} ({first_few(at)})."
        for what, at in remarks.items()
    )
    named = {
        unique: cells
        for unique, written, cells in zip(column_names(names), names, columns, strict=True)
        if written.strip() or any(cell.strip() for cell in cells.unique().to_pylist())
    }
    return Table(name, named, lines)


def _layout(name: str, head: list[Row], header: int | None, notes: list[str]) -> tuple[list[str] | None, int]:
    """The column names, and the place in `head` where the data begins."""
    rows = [[cell.strip() for cell in cells] for _, cells in head]
    lines = [line for line, _ in head]
    if header and header not in lines:
        raise InputError(f"data.read.header: line {header} of {quote(name)} is empty.")
    _uncomment_header(rows)
    top = _top(rows) if header is None else lines.index(header) if header else 0
    if top:
        notes.append(f"{quote(name)}: skipped {count(top, 'title line')} above line {lines[top]}.")
    if header == 0 or (header is None and not _is_header(rows[top], rows[top + 1 :])):
        return None, top
    names, start = rows[top][: _extent(rows[top])], top + 1
    if start < len(rows) and _is_units(rows[start], rows[start + 1 :]):
        notes.append(f"{quote(name)}: skipped line {lines[start]}, which holds units or a second header.")
        start += 1
    body = rows[start:]
    if _has_row_names(rows[top], body):
        notes.append(f"{quote(name)}: the header is one name short, so the first column is row names.")
        return ["", *names], start
    # An empty cell at the header's end is a trailing separator, unless there are values below it.
    width = min(len(rows[top]), max(map(_extent, body), default=0))
    return names + [""] * (width - len(names)), start


def _uncomment_header(rows: list[list[str]]) -> None:
    """numpy.savetxt writes its header as a comment, directly above the numbers."""
    if len(rows) > 1 and rows[0][0].split(" ")[0] == "#" and all(map(_is_number, rows[1])):
        names = [*rows[0][0].split(" ", 1)[1:], *rows[0][1:]]
        rows[0] = names if len(names) == len(rows[1]) else rows[0]


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R writes no name above its row names, which are distinct whole numbers or words."""
    one_more = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return one_more and len({row[0] for row in body}) == len(body)


def _extent(cells: list[str]) -> int:
    """The number of cells, not counting empty ones at the end."""
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _top(rows: list[list[str]]) -> int:
    """The first row that is as wide as the table, unless a fuller header follows it."""
    usual = np.median([_filled(row) for row in rows[len(rows) // 2 :]])
    top = next(place for place, row in enumerate(rows) if _filled(row) > usual / 2)
    while top + 2 < len(rows) and _is_header(rows[top + 1], rows[top + 2 :]):
        if _filled(rows[top + 1]) <= _filled(rows[top]) and not rows[top][0].startswith("#"):
            break
        top += 1
    return top


def _is_number(cell: str) -> bool:
    return NUMBER_OR_DATE.fullmatch(cell) is not None


def _compare(row: list[str], body: list[list[str]]) -> tuple[list[str], list[bool]]:
    """The row's cells above columns of numbers; and whether each of its other cells recurs below it."""
    above_numbers, recurs = [], []
    for place, cell in enumerate(row):
        below = [other[place] for other in body if place < len(other) and other[place].lower() not in GAPS]
        if cell.lower() in GAPS or not below:
            continue
        if sum(map(_is_number, below)) >= 0.8 * len(below):
            above_numbers.append(cell)
        else:
            # A header that is repeated further down, as when files were joined, is no evidence.
            recurs.append(any(other[place : place + 1] == [cell] and other != row for other in body))
    return above_numbers, recurs


def _is_header(row: list[str], body: list[list[str]]) -> bool:
    above_numbers, recurs = _compare(row, body)
    if recurs and sum(recurs) > len(recurs) / 2:
        return False
    if not above_numbers or not all(map(_is_number, above_numbers)):
        return True
    # Numbers can be names too, when they count up: 0, 1, 2 or 2021, 2022.
    counting = [int(cell) for cell in above_numbers if cell.isdecimal() and len(cell) < 5]
    counts_up = len(counting) == len(above_numbers) and all(b == a + 1 for a, b in pairwise(counting))
    return counts_up and not any(recurs) and len(counting) + bool(recurs) > 2


def _is_units(row: list[str], body: list[list[str]]) -> bool:
    above_numbers, recurs = _compare(row, body)
    return bool(above_numbers) and not any(map(_is_number, above_numbers)) and not any(recurs)


def _data_rows(
    name: str, rows: Iterator[Row], names: list[str], remarks: dict[str, list[int]]
) -> Iterator[Row]:
    """Rows of exactly one cell for each name. What is dropped or mended goes into `remarks`."""
    width = len(names)
    held: list[Row] = []  # rows that are totals or footnotes if no data follows them
    streak = 0
    for line, cells in rows:
        too_long = len(cells) > width and _extent(cells) > width
        if cells[0].startswith("#") and (too_long or len(cells) < width) and cells[0].lower() not in GAPS:
            remarks["skipped {} of comments"].append(line)
            continue
        if too_long:
            raise InputError(
                f"Line {line} of {quote(name)} has {_extent(cells)} values for {width} columns. "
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


def _is_footer(cells: list[str], width: int) -> bool:
    if len(cells) >= width and all(cells):  # the usual case, and quick
        return TOTAL.fullmatch(cells[0]) is not None
    filled = [cell for cell in map(str.strip, cells) if cell]
    return (len(filled) == 1 and width > 2) or TOTAL.fullmatch(filled[0]) is not None


def _transpose(name: str, rows: Iterator[Row], width: int) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Moves rows into Arrow a batch at a time: as Python strings they would take ten times the memory."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    lines, total = [np.zeros(0, np.int64)], 0
    while batch := list(islice(rows, max(BATCH_CELLS // width, 256))):
        total += len(batch)
        check_table(quote(name), total, width)
        lines.append(np.array([line for line, _ in batch]))
        for column, cells in zip(chunks, zip(*(cells for _, cells in batch), strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks], np.concatenate(lines)

"""Reads one sheet of an Excel workbook."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from wareyard.errors import InputError
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.cells.column import Cells, find
from wareyard.scenarios.data.io.grid import Remarks, read_grid
from wareyard.scenarios.data.io.header import Row, extent
from wareyard.scenarios.data.io.table import RawTable
from wareyard.scenarios.data.io.unpack import read_member, readable
from wareyard.scenarios.data.limits import check_table
from wareyard.scenarios.data.notes import Note, Private, about_file, quote, some
from wareyard.scenarios.data.settings import ReadSettings

EXCEL_ROWS = 2**20
TABLE_ROWS = 20  # a shorter sheet is taken for notes
MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)"')
NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def read_workbook(name: str, archive: zipfile.ZipFile, reading: ReadSettings, notes: list[Note]) -> RawTable:
    import openpyxl

    # Unpacked here, within the declared sizes: openpyxl would inflate a member without bound.
    plain = io.BytesIO()
    with zipfile.ZipFile(plain, "w") as copy:
        for member in {member.filename: member for member in archive.infolist()}.values():
            copy.writestr(member.filename, read_member(archive, member))
    with readable(name, "an Excel workbook"), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(plain, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        title = (
            find(reading.sheet, sheets, "data.read.sheet", "sheet")
            if reading.sheet
            else _choose(name, sheets)
        )
        if len(sheets) > 1 and not reading.sheet:
            sheet = Private(f"the sheet {quote(title)}", f"one of {len(sheets)} sheets")
            notes.append(about_file(name, ": read ", sheet, ". data.read.sheet overrides this."))
        return _read_sheet(name, sheets[title], reading, notes)


def _read_sheet(name: str, sheet: Any, reading: ReadSettings, notes: list[Note]) -> RawTable:
    from openpyxl.utils import column_index_from_string

    with sheet._get_source() as source:  # a sheet that is streamed shows its merged cells in no other way
        xml = source.read()
    merged: dict[int, list[tuple[int, int]]] = {}
    for letters, first, last in MERGED.findall(xml):
        merged.setdefault(int(first), []).append((column_index_from_string(letters.decode()) - 1, int(last)))
    if NO_RESULT.search(xml):
        notes.append(
            about_file(name, " may have formulas with no saved value. Saving it in Excel computes them.")
        )
    doubtful: dict[type, set[str]] = {float: set(), str: set()}
    table = read_grid(name, _rows(name, sheet, doubtful), reading, notes, partial(_mended, merged))

    def holds(cells: Cells, kind: type) -> bool:
        return not doubtful[kind].isdisjoint(cells.unique().to_pylist()) if doubtful[kind] else False

    exact = (key for key, cells in table.columns.items() if holds(cells, float) and not holds(cells, str))
    return replace(table, exact=frozenset(exact))


def _mended(
    merged: dict[int, list[tuple[int, int]]], rows: Iterator[Row], width: int, remarks: Remarks
) -> Iterator[Row]:
    """Repeats a merged cell in each of its rows, and drops what is written beside the table."""
    carried: dict[int, tuple[str, int]] = {}  # by column: the value, and its last line
    for line, cells in rows:
        if extent(cells) > width:
            remarks["ignored cells to the right of the table on {}"].append(line)
            cells = cells[:width]
            if not extent(cells):
                continue
        if covered := [(place, value) for place, (value, last) in carried.items() if line <= last]:
            remarks["repeated merged cells on {}"].append(line)
        for place, value in covered:
            cells[place] = value
        carried |= {
            place: (cells[place], last) for place, last in merged.get(line, ()) if place < len(cells[:width])
        }
        yield line, cells


def _choose(name: str, sheets: dict[str, Any]) -> str:
    sizes = {
        title: sum(sum(map(bool, cells)) > 1 for _, cells in islice(_rows(name, sheet), 10 * TABLE_ROWS))
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    tables = [title for title, size in sizes.items() if size >= TABLE_ROWS]
    if len(tables) > 1:
        message = f"{quote(name)} has tables on the sheets {some(tables)}. Choose with data.read.sheet."
        raise AmbiguousError(message, "read.sheet", tables[0])
    return max(sizes, key=lambda title: sizes[title])


def _rows(name: str, sheet: Any, doubtful: dict[type, set[str]] | None = None) -> Iterator[Row]:
    """Cells such as 1.234 are added to `doubtful`, under the type that they are stored as."""
    sheet.reset_dimensions()  # some programs write wrong ones
    width = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if line > EXCEL_ROWS:
            raise InputError(f"{quote(name)} has more rows than Excel allows, so it is damaged.")
        cells = ["" if value is None else str(value) for value in values]
        for value, cell in zip(values, cells, strict=True):
            if doubtful and type(value) in doubtful and THREE_DECIMALS.fullmatch(cell):
                doubtful[type(value)].add(cell)
        while cells and not cells[-1]:
            cells.pop()
        width = max(width, len(cells))
        check_table(quote(name), line, width)
        yield line, cells + [""] * (width - len(cells)) if cells else []

"""Reads one sheet of an Excel workbook."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from wareyard.errors import InputError
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.column import find
from wareyard.scenarios.data.grid import Row, read_grid
from wareyard.scenarios.data.limits import check_table
from wareyard.scenarios.data.notes import quote, some
from wareyard.scenarios.data.settings import Reading
from wareyard.scenarios.data.table import Table
from wareyard.scenarios.data.unpack import read_member, readable

EXCEL_ROWS = 2**20
TABLE_ROWS = 20  # a shorter sheet is taken for notes


def read_workbook(name: str, archive: zipfile.ZipFile, reading: Reading, notes: list[str]) -> Table:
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
            notes.append(f"{quote(name)}: read the sheet {quote(title)}. data.read.sheet overrides this.")
        return read_grid(name, _rows(name, sheets[title]), reading.header, notes)


def _choose(name: str, sheets: dict[str, Any]) -> str:
    sizes = {
        title: sum(sum(map(bool, cells)) > 1 for _, cells in islice(_rows(name, sheet), 10 * TABLE_ROWS))
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    tables = [title for title, size in sizes.items() if size >= TABLE_ROWS]
    if len(tables) > 1:
        message = f"{quote(name)} has tables on the sheets {some(tables)}. Choose with data.read.sheet."
        raise AmbiguousError(message, "sheet", tables[0])
    return max(sizes, key=lambda title: sizes[title])


def _rows(name: str, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs write wrong ones
    width = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if line > EXCEL_ROWS:
            raise InputError(f"{quote(name)} has more rows than Excel allows, so it is damaged.")
        cells = ["" if value is None else str(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        width = max(width, len(cells))
        check_table(quote(name), line, width)
        yield line, cells + [""] * (width - len(cells)) if cells else []

"""Joins the tables of several files into one set of typed columns."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wareyard.errors import InputError
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.cells.column import Cells, Column, find, match
from wareyard.scenarios.data.cells.infer import Context, Role, infer
from wareyard.scenarios.data.cells.numbers import read_numbers, with_points
from wareyard.scenarios.data.io.table import RawTable
from wareyard.scenarios.data.limits import check_table
from wareyard.scenarios.data.notes import quote, some
from wareyard.scenarios.data.settings import DataSettings, listed

PROBE_ROWS = 200
ROW_NUMBERS = re.compile(r"unnamed1|__index_level_0__")  # as pandas saves its index


def combine(tables: list[RawTable], settings: DataSettings, notes: list[str]) -> dict[str, Column]:
    """Types the columns that the scenario uses. The others stay empty, so their flaws stop no run."""
    pieces = _align(tables)
    ends = np.cumsum([len(table) for table in tables])
    check_table("The data", int(ends[-1]), len(pieces))

    def where(row: int) -> str:
        place = int(np.searchsorted(ends, row, side="right"))
        table = tables[place]
        row -= ends[place] - len(table)
        position = f"row {row + 1}" if table.lines is None else f"line {table.lines[row]}"
        return f"{position} of {quote(table.name)}"

    commas = set() if settings.read.decimal else _odd_ones_with_commas(tables, notes)
    semicolons = any(table.semicolons for place, table in enumerate(tables) if place not in commas)
    context = Context(settings.read, where, notes, semicolons, {"."} if commas else set())
    roles = _roles(list(pieces), settings)
    columns = dict.fromkeys(pieces, Column("number", np.broadcast_to(np.nan, ends[-1])))
    for name in filter(ROW_NUMBERS.fullmatch, pieces):
        if roles.get(name) == "feature" and len(pieces[name]) < len(tables):
            notes.append(f"Dropped column {quote(name)}: it has no name, and only some of the files have it.")
            del roles[name], columns[name]

    def type_column(name: str) -> None:
        _check_complete(name, pieces[name], tables)
        exact = {place for place, cells in pieces[name].items() if _is_exact(cells, tables[place])}
        texts = [_texts(name, cells) for cells in pieces[name].values()]
        for place in commas - exact if roles[name] not in ("party", "categorical") else ():
            texts[place] = with_points(texts[place])
        cells = pa.concat_arrays(texts) if len(texts) > 1 else texts[0]
        columns[name] = infer(name, cells, roles[name], context, "." if len(exact) == len(tables) else None)
        del roles[name]

    # A value such as 1,234 has to wait until the other columns have shown their decimal marks.
    for name in list(roles):
        with suppress(AmbiguousError):
            type_column(name)
    context.settled = True
    for name in list(roles):
        type_column(name)
    return columns


def _is_exact(cells: Cells, table: RawTable) -> bool:
    typed = pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type)
    return typed or any(cells is table.columns[name] for name in table.exact)


def _odd_ones_with_commas(tables: list[RawTable], notes: list[str]) -> set[int]:
    """The tables that have decimal commas, if others have points: then neither is a guide to the other."""
    marks = [_mark(table) for table in tables] if len(tables) > 1 else []
    commas = {place for place, mark in enumerate(marks) if mark == "," and "." in marks}
    if commas:
        names = some(tables[place].name for place in sorted(commas))
        notes.append(f"Read {names} with decimal commas, and the other files with decimal points.")
    return commas


def _mark(table: RawTable) -> str | None:
    """The decimal mark that a table's first rows show."""
    first = [cells[:PROBE_ROWS] for cells in table.columns.values()]
    texts = [_texts("", cells) for cells in first if cells.type == pa.string() or _is_exact(cells, table)]
    numbers = read_numbers(pa.concat_arrays(texts or [pa.array([], pa.large_string())]).unique())
    unclear = numbers.ambiguous
    if not numbers.marks and unclear.any():
        # The mark that is usual with this separator, if no value needs it to stand for thousands.
        with_comma = np.abs(numbers.comma[unclear]) < np.abs(numbers.point[unclear])
        if (with_comma == table.semicolons).all():
            return "," if table.semicolons else "."
    return next(iter(numbers.marks)) if len(numbers.marks) == 1 else None


def _align(tables: list[RawTable]) -> dict[str, dict[int, Cells]]:
    """Each column's cells by table. Files may order and capitalise their columns differently."""
    pieces = {name: {0: cells} for name, cells in tables[0].columns.items()}
    for place, table in enumerate(tables[1:], 1):
        for name, cells in table.columns.items():
            known = match(name, pieces)
            pieces.setdefault(name if known is None or known in table.columns else known, {})[place] = cells
    return pieces


def _check_complete(name: str, pieces: dict[int, Cells], tables: list[RawTable]) -> None:
    if len(pieces) < len(tables):
        lacking = next(table for place, table in enumerate(tables) if place not in pieces)
        raise InputError(
            f"{quote(tables[min(pieces)].name)} has a column {quote(name)} that {quote(lacking.name)} lacks. "
            "Narrow data.path to the files that belong together, or list the column in data.drop."
        )


def _roles(names: list[str], settings: DataSettings) -> dict[str, Role]:
    known = [*names, *settings.derive]

    def named(key: str, *wanted: str | None) -> list[str]:
        return [find(name, known, f"data.{key}") for name in wanted if name is not None]

    numeric, categorical = (
        named("numeric", *listed(settings.numeric)),
        named("categorical", *listed(settings.categorical)),
    )
    if both := [name for name in numeric if name in categorical]:
        raise InputError(f"{quote(both[0])} is in both data.numeric and data.categorical.")
    target, dropped = named("target", settings.target), named("drop", *listed(settings.drop))
    used = [name for name in named("features", *listed(settings.features)) or names if name not in dropped]
    used += named("time", settings.time) + named("keep", *settings.keep)
    for name, rule in settings.derive.items():
        used += named(f"derive.{name}", rule.column, *listed(rule.series))
    roles: dict[str, Role] = dict.fromkeys(used, "feature")
    roles |= dict.fromkeys(target, "target")
    roles |= dict.fromkeys(named("party", *listed(settings.party)), "party")
    roles |= dict.fromkeys(numeric + (target if settings.task == "regression" else []), "numeric")
    roles |= dict.fromkeys(categorical, "categorical")
    return {name: roles[name] for name in names if name in roles}


def _texts(name: str, cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type) and pa.types.is_string_view(cells.type.value_type):
        cells = cells.cast(pa.dictionary(pa.int64(), pa.large_string()))  # Arrow cannot expand Polars' own
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    elif pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))  # in UTC
    try:
        text = cells.cast(pa.large_string())
    except pa.ArrowException:
        raise InputError(f"Column {quote(name)} holds {cells.type} values. List it in data.drop.") from None
    whole = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    return pc.utf8_trim_whitespace(pc.fill_null(whole, ""))

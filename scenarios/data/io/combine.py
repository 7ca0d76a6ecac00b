"""Joins the tables of several files into one set of typed columns."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from wareyard.errors import InputError
from wareyard.scenarios.data.cells.column import Cells, Column, find, match
from wareyard.scenarios.data.cells.infer import Context, Role, infer
from wareyard.scenarios.data.cells.texts import as_texts
from wareyard.scenarios.data.io.decimals import DecimalMarks
from wareyard.scenarios.data.io.table import RawTable
from wareyard.scenarios.data.limits import check_table
from wareyard.scenarios.data.notes import Note, quote
from wareyard.scenarios.data.settings import DataSettings, listed

ROW_NUMBERS = re.compile(r"unnamed1|__index_level_0__")  # as pandas saves its index


def combine(tables: list[RawTable], settings: DataSettings, notes: list[Note]) -> dict[str, Column]:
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

    roles = _roles(list(pieces), settings)
    columns = dict.fromkeys(pieces, Column("number", np.broadcast_to(np.nan, ends[-1])))
    for name in filter(ROW_NUMBERS.fullmatch, pieces):
        if roles.get(name) == "feature" and len(pieces[name]) < len(tables):
            notes.append(
                Note(f"Dropped column {quote(name)}: it has no name, and only some of the files have it.")
            )
            del roles[name], columns[name]
    for name in roles:
        if lacking := [table.name for place, table in enumerate(tables) if place not in pieces[name]]:
            raise InputError(
                f"{quote(tables[min(pieces[name])].name)} has a column {quote(name)} that "
                f"{quote(lacking[0])} lacks. Narrow data.path to the files that belong together, as in "
                "tables.zip/visits.csv, or list the column in data.drop."
            )
    measured = {name: pieces[name] for name, role in roles.items() if role not in ("party", "categorical")}
    decimals = DecimalMarks(tables, measured, settings.read.decimal, where, notes)
    parties = {match(name, pieces) for name in listed(settings.party)}
    for name, role in roles.items():
        cells = pa.concat_arrays([as_texts(name, each, name in measured) for each in pieces[name].values()])
        labels: Any = "party" if name in parties else "target" if role == "target" else None
        context = Context(settings, notes, where, decimals.resolve, decimals.points(name), labels)
        columns[name] = infer(name, cells, role, context)
    return columns


def _align(tables: list[RawTable]) -> dict[str, dict[int, Cells]]:
    """Each column's cells by table. Files may order and capitalise their columns differently."""
    pieces = {name: {0: cells} for name, cells in tables[0].columns.items()}
    for place, table in enumerate(tables[1:], 1):
        for name, cells in table.columns.items():
            known = match(name, pieces)
            pieces.setdefault(name if known is None or known in table.columns else known, {})[place] = cells
    return pieces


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

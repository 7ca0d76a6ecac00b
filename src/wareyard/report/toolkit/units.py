"""A table's shares, in the unit of the page's figures and sentences: per cent."""

from collections.abc import Sequence

from wareyard.report.toolkit.blocks import Cell, Table

_SUFFIXES = {"percent": "(%)", "points": "(points)"}

Grid = tuple[list[str], list[list[Cell]]]


def as_shown(table: Table, most: int) -> Grid:
    """The columns and the first rows, with per cent in place of each share."""
    scaled = _scaled_columns(table)
    places = [table.columns.index(name) for name in table.shown] or range(len(table.columns))
    rows = [[_times_100(row[at]) if at in scaled else row[at] for at in places] for row in table.rows[:most]]
    return [scaled.get(at, table.columns[at]) for at in places], rows


def as_saved(table: Table) -> Grid:
    """Programs read the shares by name, so those stay, and what the page shows comes after them."""
    scaled = _scaled_columns(table)
    rows = [[*row, *(_times_100(row[at]) for at in scaled)] for row in table.rows]
    return [*table.columns, *scaled.values()], rows


def _scaled_columns(table: Table) -> dict[int, str]:
    units: Sequence[str] = [table.units.get(name, "") for name in table.columns]
    return {
        at: f"{table.columns[at]} {_SUFFIXES[unit]}" for at, unit in enumerate(units) if unit in _SUFFIXES
    }


def _times_100(cell: Cell) -> Cell:
    return cell if cell is None or isinstance(cell, str) else float(f"{100 * cell:.12g}")

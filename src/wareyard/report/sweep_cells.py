"""Packs each cell's own results into a sweep's page, as the text that templates/cells.js shows.

Only the figures named here get in, so no seed, folder, digest or error can.
"""

from collections.abc import Iterator, Sequence

import msgspec

from wareyard.report.comparisons import TEST_COLUMNS, cells_of, units_of
from wareyard.report.standings import loss_axis
from wareyard.report.sweep_settings import Row, columns_of, named
from wareyard.report.toolkit.blocks import Cell, CellViewer, Table, filled
from wareyard.report.toolkit.packing import pack
from wareyard.report.toolkit.text import counted, number, printable
from wareyard.report.toolkit.units import as_shown
from wareyard.report.verdicts import turned

MAX_LINES = 40_000  # in all the cells' tables together
_ENDINGS = {"failed": "failed", "cut_short": "were cut short", "nothing_fits": "found no fit"}


def viewer(keys: Sequence[str], rows: Sequence[Row]) -> CellViewer:
    """A cell is [its setting, its repeat, sentences, the lines of its table with the headings first]."""
    most, cells = MAX_LINES // len(rows), []
    for row in rows:
        setting = ", ".join(named(key, row[key]) for key in keys)
        said, lines = list(_facts(row)), []
        if row.get("method") is not None and (table := _table(row)).rows:
            headings, shown = as_shown(table, most)
            lines = [[printable(number(cell)) for cell in line] for line in [list[Cell](headings), *shown]]
            if len(table.rows) > most:
                said.append(
                    f"In so large a sweep, the page keeps {most} of a cell's {len(table.rows)} results."
                )
        cells.append((printable(setting), row["repeat"], list(map(printable, said)), lines))
    return CellViewer(pack(msgspec.json.encode(cells)))


def _table(row: Row) -> Table:
    """The cell's own method, and then the others from the best down."""
    metric, own = row["metric"], row["method"]
    columns, axis = columns_of(metric), loss_axis(metric)
    results = {name: row[columns.result.format(name)] for name in columns.names(row)}
    results |= {name: row[column] for name, column in columns.levels.items() if row.get(column) is not None}
    sign = -1 if columns.higher_is_better else 1
    costs = {axis.label: column for column, axis in columns.costs.values() if "{}" in column}
    lines = [
        (name, results[name], *_gap(row, name), *(row.get(column.format(name)) for column in costs.values()))
        for name in sorted(results, key=lambda name: (name != own, sign * results[name]))
    ]
    headings = ("method", metric, f"less {own}", "low", "high", "evidence", *costs)
    units = units_of(metric)
    units |= {metric: axis.unit, f"less {own}": units["difference"]}
    return Table("cell", "", headings, lines, units=units, shown=filled(headings, lines))


def _gap(row: Row, rival: str) -> tuple[Cell, ...]:
    """The rival's loss less the method's, as the cell tested it over its users."""
    test = {key: row.get(f"paired.{row['method']}.{rival}.{key}") for key in TEST_COLUMNS[:-1]}
    if test["difference"] is None:
        return (None,) * 4
    difference, low, high, _, _, evidence = cells_of(turned(test), row["metric"])
    return difference, low, high, evidence


def _facts(row: Row) -> Iterator[str]:
    if row["status"] == "failed":
        yield "This cell failed. results.csv says why."
    elif row.get("loss", row.get("accuracy.after")) is None:
        yield "Its own method has no result."
    for key, words in _ENDINGS.items():
        if count := row.get(f"queries.{row.get('method')}.{key}"):
            total = row[f"queries.{row['method']}.total"]
            yield f"Of the {total:,} queries of {row['method']}, {count:,} {words}."
    if row.get("leaks") is not None:
        exposed = row.get("raw_rows.exposed")
        rows = "" if exposed is None else f", and {counted(exposed, 'raw rows')} exposed"
        yield f"Its audit found {counted(row['leaks'], 'leaks')}{rows}."

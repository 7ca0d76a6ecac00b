"""A sweep's page, from the rows that may be shared and the few figures that results.csv lacks."""

from collections.abc import Sequence

from wareyard.api.sweeps.cells import Cell
from wareyard.api.sweeps.folder import SweepFolder
from wareyard.api.sweeps.shareable import shareable_rows
from wareyard.api.sweeps.table import Row
from wareyard.folders import SUMMARY_FORMAT, RunFolder, read_json
from wareyard.protocol.trace.reader import Trace
from wareyard.report.costs import all_bytes, costly_elsewhere
from wareyard.report.sweep import write_sweep_report


def write_page(folder: SweepFolder, cells: Sequence[Cell], rows: Sequence[Row]) -> None:
    shared = [
        row | _bytes(folder.cell(cell)) if row.get("query_bytes") is not None else row
        for cell, row in zip(cells, shareable_rows(cells, rows), strict=True)
    ]
    write_sweep_report(folder.path, cells[0].plan.name, list(cells[0].chosen), shared, cells[0].compare)


def _bytes(run: RunFolder) -> Row:
    """Of a market's cell."""
    summary, trace = read_json(run.summary, SUMMARY_FORMAT), Trace(run.path)
    in_all: Row = {f"all_bytes.{lane}": count for lane, count in all_bytes(summary, trace).items()}
    return in_all | {f"costly_elsewhere.{lane}": 1 for lane in costly_elsewhere(summary, trace)}

"""A sweep's report: the best setting, each setting's result against what it cost, and every cell."""

from collections.abc import Sequence
from pathlib import Path

from wareyard.report import names, sweep_cells, sweep_pairs
from wareyard.report.sweep_best import Ranking
from wareyard.report.sweep_figures import Figures
from wareyard.report.sweep_settings import HMR, MARKET, Row, Settings
from wareyard.report.toolkit.blocks import Block, Cell, Lead, Section, Table, links_to
from wareyard.report.toolkit.document import FIGURES_FOLDER, write_document
from wareyard.report.toolkit.text import counted

_TABLES = ("failures", "settings", "result-by-setting", "paired", "paired-settings", "best")


def write_sweep_report(
    folder: Path, name: str, keys: Sequence[str], rows: Sequence[Row], compare: bool
) -> Path:
    """`rows` are those of results.csv as they may be shared, and `keys` its varied columns.

    No row's `folder` is shown: it is a hash of the scenario, against which a guess of the seed can be tried.
    """
    rows = [{**row, "cell": number} for number, row in enumerate(rows, 1)]
    scored = [row for row in rows if row.get("loss", row.get("accuracy.after")) is not None]
    if len({row["metric"] for row in scored}) == 1:
        sections = _results(Settings(folder, keys, scored, compare), len(rows) - len(scored))
    elif scored:
        sections = [
            Section("Result", [Lead("The cells have different metrics, so they are not drawn together.")])
        ]
    else:
        sections = [Section("Result", [Lead("No cell has a result.", "bad")])]
    columns = ("cell", *keys, "repeat")
    if failed := [_cell(row, columns) for row in rows if row["status"] == "failed"]:
        caption = "Cells that failed. results.csv says why, and running the sweep again tries them again."
        sections.append(Section("Failures", [Table("failures", caption, columns, failed)]))
    columns += ("status",)
    where = (
        "A cell is one run: one setting with one seed, which is counted here as a repeat. results.csv has "
        "the cells in the same order, with their seeds and folders. It also has any setting that is only "
        "numbered here, such as a path. Each folder is a whole run, with a report."
    )
    listed = Table(
        "cells", "Every cell. Its number opens its results.", columns, [_cell(r, columns) for r in rows]
    )
    sections.append(Section("Cells", [where, sweep_cells.viewer(keys, rows), listed], style="cells"))
    facts = [counted(len(rows), "cells"), *([f"{len(failed):,} failed"] if failed else []), *keys]
    # What an earlier page had and this one lacks would stay, and one of 0.2.0 may hold a seed or a path.
    for stale in (*_TABLES, *MARKET.costs, *HMR.costs):
        for kind in ("csv", "svg"):
            (folder / FIGURES_FOLDER / f"{stale}.{kind}").unlink(missing_ok=True)
    return write_document(folder, f"A sweep: {name}", " · ".join(facts), sections)


def _cell(row: Row, columns: Sequence[str]) -> list[Cell]:
    return [links_to("cell", [row["cell"]]), *(row[name] for name in columns[1:])]


def _results(settings: Settings, missing: int) -> list[Section]:
    ranking, figures = Ranking(settings), Figures(settings)
    of_bytes, of_others = figures.by_cost()
    return [
        Section("Result", [*ranking.opening(missing), *ranking.table(), *figures.along_key()]),
        Section("Cost", [*of_bytes, *of_others]),
        sweep_pairs.section(settings),
        Section("Methods", _meanings(settings)),
        Section("Settings", [_table(settings)]),
    ]


def _meanings(settings: Settings) -> list[Block]:
    found = {name: None for setting in settings.own for name in settings.columns.names(setting.rows[0])}
    return [names.explained(found, {}, {})] if settings.columns is MARKET else []


def _table(settings: Settings) -> Table:
    costs = {
        axis.label: means
        for column, axis in settings.columns.costs.values()
        if {None} != set(means := [each.mean(column) for each in settings.all])
    }
    rows = [
        (*each.values.values(), each.method, len(each.rows), *each.result, *spent, each.cells)
        for each, *spent in zip(settings.all, *costs.values(), strict=True)
    ]
    columns = (*settings.keys, "method", "seeds", settings.metric, "low", "high", *costs)
    caption = f"Each setting's means, with a 95% interval over {'users' if settings.over_users else 'seeds'}."
    return Table(
        "settings", caption, (*columns, "open"), rows, False, settings.axis.units, ("open", *columns)
    )

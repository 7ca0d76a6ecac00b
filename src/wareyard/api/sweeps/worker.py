"""What a worker does for one cell of a sweep."""

import shutil
import tempfile
from pathlib import Path

from wareyard.api.run import make_study, play, score
from wareyard.api.sweeps.cells import Cell
from wareyard.api.sweeps.folder import SweepFolder
from wareyard.api.sweeps.markets import from_copy
from wareyard.errors import WareyardError
from wareyard.folders import RunFolder
from wareyard.report.page import write_report
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.plugins.code import Plugins


class Worker:
    """One that sees the driver's files."""

    def __init__(self) -> None:
        self._loaded: dict[str, Dataset] = {}

    def dataset(self, cell: Cell) -> Dataset:
        """Only the last one is kept."""
        if cell.data_key not in self._loaded:
            self._loaded.clear()
            self._loaded[cell.data_key] = cell.plan.load_data()
        return self._loaded[cell.data_key]

    def finish(self, cell: Cell, sweep: SweepFolder, audit: bool) -> str | None:
        """Does what the cell still lacks. Returns the reason if that fails."""
        folder = sweep.cell(cell)
        try:
            if not folder.summary.exists():
                run_cell(cell, sweep, self.dataset(cell))
            if audit:
                from wareyard.api.audit import audit as audit_run

                audit_run(folder.path, data=cell.plan.table, workers=1)
        except Exception as error:  # Whatever goes wrong in one cell, the others must still be run.
            return reason(error)
        return None


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, WareyardError) else f"{type(error).__name__}: {error}"


def run_cell(cell: Cell, sweep: SweepFolder, dataset: Dataset, plugins: Plugins | None = None) -> None:
    plan = cell.plan
    study = make_study(from_copy(plan, sweep), dataset, cell.compare, cell.baselines, plugins)
    # A name of its own, because a killed sweep's worker may go on writing for a moment.
    with tempfile.TemporaryDirectory(dir=sweep.unfinished) as scratch:
        folder = RunFolder(Path(scratch, cell.name))
        folder.path.mkdir()
        plan.save(folder, dataset, cell.compare, cell.baselines)
        score(plan, dataset, study, play(plan, study, folder), folder)
        write_report(folder.path)
        shutil.rmtree(sweep.cell(cell).path, ignore_errors=True)
        folder.path.rename(sweep.cell(cell).path)


def audit_cell(cell: Cell, sweep: SweepFolder, dataset: Dataset) -> None:
    from wareyard.api.audit import audit_loaded

    audit_loaded(sweep.cell(cell).path, cell.plan.scenario, dataset)

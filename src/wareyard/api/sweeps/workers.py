"""Runs a sweep's cells on long-lived workers.

A whole cell runs inside one worker. Parties remember their trained models and specifications for as long as
their process lives, so a worker is kept on cells that have the same rows.
"""

import shutil
import tempfile
from collections import deque
from collections.abc import Generator, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

from wareyard.api.run import make_study, play, score
from wareyard.api.sweeps.cells import Cell
from wareyard.api.sweeps.folder import SweepFolder
from wareyard.api.sweeps.markets import from_copy
from wareyard.errors import WareyardError
from wareyard.folders import RunFolder
from wareyard.report.page import write_report
from wareyard.runtime.backend import Backend
from wareyard.scenarios.data.dataset import Dataset


class Worker:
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
                self._run(cell, sweep)
            if audit:
                from wareyard.api.audit import audit as audit_run

                audit_run(folder.path, data=cell.plan.table)
        except WareyardError as error:
            return str(error)
        except Exception as error:  # Whatever goes wrong in one cell, the others must still be run.
            return f"{type(error).__name__}: {error}"
        return None

    def _run(self, cell: Cell, sweep: SweepFolder) -> None:
        plan, dataset = cell.plan, self.dataset(cell)
        study = make_study(from_copy(plan, sweep), dataset, cell.compare, cell.baselines)
        # A name of its own, because a killed sweep's worker may go on writing for a moment.
        with tempfile.TemporaryDirectory(dir=sweep.unfinished) as scratch:
            folder = RunFolder(Path(scratch, cell.name))
            folder.path.mkdir()
            plan.save(folder, dataset, cell.compare, cell.baselines)
            score(plan, dataset, study, play(plan, study, folder), folder)
            write_report(folder.path)
            shutil.rmtree(sweep.cell(cell).path, ignore_errors=True)
            folder.path.rename(sweep.cell(cell).path)


class Queue:
    def __init__(self, cells: Iterable[Cell]) -> None:
        self._waiting: dict[str, deque[Cell]] = {}
        for cell in cells:
            self._waiting.setdefault(cell.data_key, deque()).append(cell)

    def take(self, last: Cell | None, running: Iterable[Cell]) -> Cell | None:
        """A cell with the worker's rows; else one whose rows nobody has; else from the longest line."""
        if not self._waiting:
            return None
        if last and last.data_key in self._waiting:
            key = last.data_key
        else:
            taken = {cell.data_key for cell in running}
            key = max(self._waiting, key=lambda each: (each not in taken, len(self._waiting[each])))
        cell = self._waiting[key].popleft()
        if not self._waiting[key]:
            del self._waiting[key]
        return cell


def run_cells(
    backend: Backend, cells: Sequence[Cell], sweep: SweepFolder, audit: bool
) -> Generator[tuple[Cell, str | None], None, None]:
    """Each cell as it ends, with the reason if it failed."""
    queue = Queue(cells)
    running: dict[Hashable, tuple[Any, Cell]] = {}

    def employ(worker: Any, last: Cell | None) -> None:
        if cell := queue.take(last, [cell for _, cell in running.values()]):
            worker = worker or backend.start(Worker)
            running[backend.call(worker, "finish", cell, sweep, audit)] = worker, cell
        elif worker:
            backend.stop(worker)

    try:
        for _ in range(backend.workers):
            employ(None, None)
        while running:
            ticket = backend.next_done(list(running))
            worker, cell = running[ticket]
            try:
                failure = backend.result(ticket)
            except WareyardError as error:  # The process died, perhaps for want of memory.
                backend.stop(worker)
                worker, failure = None, str(error)
            del running[ticket]
            employ(worker, cell)
            yield cell, failure
    finally:
        for worker, _ in running.values():
            backend.stop(worker)

"""Runs a sweep's cells on long-lived workers.

A whole cell runs inside one worker. Parties remember their trained models and specifications for as long as
their process lives, so a worker is kept on cells that have the same rows.
"""

from collections import deque
from collections.abc import Generator, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from wareyard.api.sweeps.cells import Cell
from wareyard.api.sweeps.folder import SweepFolder
from wareyard.api.sweeps.remote import Calls, CellError, RemoteWorker, remote_calls
from wareyard.api.sweeps.worker import Worker
from wareyard.errors import InputError, WorkerDiedError
from wareyard.runtime.backend import Backend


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


class _Job(NamedTuple):
    worker: Any
    cell: Cell
    calls: Calls


def run_cells(
    backend: Backend, cells: Sequence[Cell], sweep: SweepFolder, audit: bool
) -> Generator[tuple[Cell, str | None], None, None]:
    """Each cell as it ends, with the reason if it failed."""
    queue, reader = Queue(cells), Worker()
    running: dict[Hashable, _Job] = {}

    def employ(worker: Any, last: Cell | None) -> None:
        if cell := queue.take(last, [job.cell for job in running.values()]):
            near = backend.shares_files
            worker = worker or backend.start(Worker if near else RemoteWorker)
            calls = _one_call(cell, sweep, audit) if near else remote_calls(cell, sweep, audit, reader)
            running[backend.call(worker, *next(calls))] = _Job(worker, cell, calls)
        elif worker:
            backend.stop(worker)

    try:
        for _ in range(backend.workers):
            employ(None, None)
        while running:
            ticket = backend.done(list(running))[0]
            worker, cell, calls = job = running[ticket]
            try:
                call = calls.send(backend.result(ticket))
                running[backend.call(worker, *call)] = job
                del running[ticket]
                continue
            except StopIteration as end:
                failure = end.value
            except CellError as error:
                failure = str(error)
            except (WorkerDiedError, InputError) as error:  # A lost head ends the whole sweep instead.
                backend.stop(worker)
                worker, failure = None, str(error)
            calls.close()
            del running[ticket]
            employ(worker, cell)
            yield cell, failure
    finally:
        for job in running.values():
            job.calls.close()
            backend.stop(job.worker)


def _one_call(cell: Cell, sweep: SweepFolder, audit: bool) -> Calls:
    return (yield "finish", cell, sweep, audit)

"""Runs a cell on a worker that sees none of the driver's files.

The driver reads the data and the plug-ins, and sends them. The worker fills a scratch copy of the sweep's
folder, from which the driver fetches the cell.
"""

import copy
import shutil
import stat
import tempfile
from collections.abc import Generator, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from wareyard.api.sweeps.cells import Cell
from wareyard.api.sweeps.folder import SweepFolder
from wareyard.api.sweeps.mirror import Entry, Piece, Scratch, entries, parcels, read_pieces, write_pieces
from wareyard.api.sweeps.worker import Worker, audit_cell, reason, run_cell
from wareyard.errors import WareyardError
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.plugins.code import Plugins
from wareyard.scenarios.plugins.reading import read_plugins

# Yields each call for the worker, as a method's name and its arguments, and is sent the result.
Calls: TypeAlias = Generator[tuple[Any, ...], Any, str | None]


class CellError(WareyardError):
    """The cell failed, and its worker can go on."""


class RemoteWorker:
    def __init__(self) -> None:
        self._scratch = Scratch()
        self._sweep = SweepFolder(self._scratch.path)
        self._sweep.unfinished.mkdir(parents=True)
        self._loaded: dict[str, Dataset] = {}

    def do(self, step: str, *arguments: object) -> Any:
        try:
            return getattr(self, f"_{step}")(*arguments)
        except Exception as error:  # Whatever goes wrong in one cell, the others must still be run.
            raise CellError(reason(error)) from None

    def _begin(self, cell: Cell) -> tuple[bool, bool]:
        """Clears the last cell. Returns whether this one's data is here, and whether its market is."""
        shutil.rmtree(self._sweep.unfinished.parent)
        self._sweep.unfinished.mkdir(parents=True)
        load = cell.plan.scenario.market.load
        return cell.data_key in self._loaded, load is None or self._sweep.loaded_market(load).exists()

    def _keep(self, key: str, dataset: Dataset) -> None:
        self._loaded = {key: copy.deepcopy(dataset)}  # Ray's arrays are read-only.

    def _write(self, pieces: list[Piece]) -> None:
        try:
            write_pieces(self._sweep.path, pieces)
        except OSError:  # Half a market must not pass for a whole one.
            shutil.rmtree(self._sweep.path / "private", ignore_errors=True)
            raise

    def _read(self, parcel: list[tuple[Entry, int]]) -> list[Piece]:
        return read_pieces(self._sweep.path, parcel)

    def _run(self, cell: Cell, plugins: Plugins) -> list[Entry]:
        run_cell(cell, self._sweep, self._loaded[cell.data_key], plugins)
        return self._files(cell)

    def _audit(self, cell: Cell) -> list[Entry]:
        """Returns the files that the audit wrote."""
        before = set(self._files(cell))
        audit_cell(cell, self._sweep, self._loaded[cell.data_key])
        return [entry for entry in self._files(cell) if entry not in before]

    def _files(self, cell: Cell) -> list[Entry]:
        return entries(self._sweep.path, self._sweep.cell(cell).path)


def remote_calls(cell: Cell, sweep: SweepFolder, audit: bool, reader: Worker) -> Calls:
    """The driver's side of `Worker.finish`. `reader` reads the data."""
    folder, load = sweep.cell(cell), cell.plan.scenario.market.load
    sent = replace(cell, plan=replace(cell.plan, table=None))
    has_data, has_market = yield "do", "begin", sent
    try:
        plugins = read_plugins(cell.plan.scenario, cell.plan.folders[-1])
        dataset = None if has_data else reader.dataset(cell)
    except Exception as error:  # As on a worker, this fails only the cell.
        return reason(error)
    if dataset is not None:
        yield "do", "keep", cell.data_key, dataset
        del dataset  # Or the driver would hold one for each worker.
    if folder.summary.exists():
        yield from _send(sweep, folder.path)
    else:
        if load and not has_market:
            yield from _send(sweep, sweep.loaded_market(load))
        with tempfile.TemporaryDirectory(dir=sweep.unfinished) as scratch:
            yield from _fetch((yield "do", "run", sent, plugins), Path(scratch))
            shutil.rmtree(folder.path, ignore_errors=True)
            SweepFolder(Path(scratch)).cell(cell).path.rename(folder.path)
    if audit:
        written = yield "do", "audit", sent
        with tempfile.TemporaryDirectory(dir=sweep.unfinished) as scratch:
            yield from _fetch(written, Path(scratch))
            # The seal comes last, so that an audit that was fetched in part is made again.
            folder.audit_seal.unlink(missing_ok=True)
            for entry in sorted(written, key=lambda entry: sweep.path / entry.path == folder.audit_seal):
                if stat.S_ISDIR(entry.mode):
                    (sweep.path / entry.path).mkdir(entry.mode & 0o777, exist_ok=True)
                else:
                    Path(scratch, entry.path).replace(sweep.path / entry.path)
    return None


def _send(sweep: SweepFolder, top: Path) -> Generator[tuple[Any, ...], Any, None]:
    for parcel in parcels(entries(sweep.path, top)):
        yield "do", "write", read_pieces(sweep.path, parcel)


def _fetch(wanted: Iterable[Entry], root: Path) -> Generator[tuple[Any, ...], Any, None]:
    for parcel in parcels(wanted):
        write_pieces(root, (yield "do", "read", parcel))

"""A sweep, from a scenario and the keys to vary to results.csv and its report."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wareyard.api.results_check import check_results
from wareyard.api.run import make_study, own_learners
from wareyard.api.sweeps.cells import Cell, make_cells
from wareyard.api.sweeps.folder import SweepFolder
from wareyard.api.sweeps.markets import check_markets, copy_markets
from wareyard.api.sweeps.page import write_page
from wareyard.api.sweeps.table import make_table
from wareyard.api.sweeps.worker import Worker
from wareyard.api.sweeps.workers import run_cells
from wareyard.errors import InputError, RunError
from wareyard.escaping import escaped
from wareyard.folders import SUMMARY_FORMAT, RunFolder, read_json
from wareyard.progress import Progress, shown
from wareyard.protocol.errors import TraceError
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.seals import audit_in, check_seal, results_in
from wareyard.report.toolkit.spreadsheet import write_csv
from wareyard.runtime.backend import Backend, LocalBackend, check_backend, open_backend
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import ScenarioSource, StoredPlan
from wareyard.scenarios.plugins.reading import read_plugins
from wareyard.signals import sigterm_as_interrupt

if TYPE_CHECKING:
    import pandas


def sweep(
    scenario: ScenarioSource,
    *,
    out: str | Path,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 1,
    data: Any = None,
    settings: Mapping[str, Any] | None = None,
    compare: bool = False,
    baselines: bool = False,
    audit: bool = False,
    backend: str = "ray",
    workers: int | None = None,
    address: str | None = None,
    progress: bool = True,
) -> "pandas.DataFrame":
    """Run the scenario for each combination of the values in `vary`, with `seeds` seeds counted from its own.

    Returns the table that is written to `out`/results.csv, with a row for each run. A run that fails has the
    status "failed" and its reason, and does not stop the others. Calling again with the same `out` does only
    what is missing. `audit` audits each run, and adds the figures. The other arguments are those of `run`.

    Raises `InputError`, before anything is started or written, if the input is wrong.
    """
    check_backend(backend, workers, address)
    cells = make_cells(scenario, vary or {}, seeds, data, settings or {}, compare, baselines)
    folder = SweepFolder(Path(out).expanduser().resolve())
    folder.check(cells)
    with sigterm_as_interrupt(), single_threaded(), shown(progress) as shower, ExitStack() as stack:
        shower.stage("Reading the data")
        _check_finished(cells, folder)
        check_markets(cells, folder)
        _check_data(cells, folder)
        opened: Backend = LocalBackend()
        if _pending(cells, folder, audit):  # A cluster that cannot be used is bad input too.
            learners = {path for cell in cells for path in own_learners(cell.plan.scenario)}
            opened = stack.enter_context(open_backend(backend, workers, address, learners, shower))
        try:
            with folder.begun(cells):
                copy_markets(cells, folder)
                failures = _finish(cells, folder, audit, opened, shower)
                stack.close()
                rows = make_table(cells, folder, failures, audit)
                write_csv(folder.results, list(rows[0]), [list(row.values()) for row in rows])
                shower.stage("Writing the report")
                write_page(folder, cells, rows)
        except OSError as error:
            raise RunError(f"The sweep in {folder.path} stopped: {error}") from error

    import pandas

    return pandas.DataFrame(rows)


def _check_finished(cells: Sequence[Cell], folder: SweepFolder) -> None:
    """The table is made from the finished cells' files, so those must be as they were written."""
    remedy = "Remove that cell's folder, and the sweep runs it again."
    for run in map(folder.cell, cells):
        if run.summary.exists():
            try:
                check_results(Trace(run.path), results_in(run)._replace(remedy=remedy))
            except InputError as error:
                raise InputError(f"{error} {remedy}") from None


def _is_audited(run: RunFolder) -> bool:
    """An audit whose seal is broken, as by a kill or an edit, is made again."""
    try:
        return run.audit.exists() and check_seal(Trace(run.path), audit_in(run)) != "absent"
    except TraceError:
        return False


def _check_data(cells: Sequence[Cell], folder: SweepFolder) -> None:
    """Finished cells must have read today's data. If none is finished, at least one must be able to start."""
    finished = {cell.data_key: cell for cell in cells if folder.cell(cell).summary.exists()}
    for cell in finished.values():
        if StoredPlan.read(folder.cell(cell)).fingerprint != cell.plan.load_data().fingerprint:
            raise InputError(
                f"The data has changed since the sweep in {folder.path} began. Choose another folder."
            )
    for cell in cells:
        if folder.cell(cell).summary.exists():
            _check_plugins(cell, folder)
    if finished:
        return
    worker, errors, unreadable = Worker(), [], set()
    for cell in sorted(cells, key=lambda cell: cell.plan.scenario.seed):
        if cell.data_key in unreadable:
            continue
        try:
            unreadable.add(cell.data_key)
            dataset = worker.dataset(cell)
            unreadable.remove(cell.data_key)
            make_study(cell.plan, dataset, cell.compare, cell.baselines)
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _check_plugins(cell: Cell, folder: SweepFolder) -> None:
    for key, plugin in read_plugins(cell.plan.scenario, cell.plan.folders[-1]).items():
        if read_json(folder.cell(cell).summary, SUMMARY_FORMAT)["plugins"][key]["sha256"] != plugin.sha256:
            raise InputError(
                f"{plugin} has changed since the sweep in {folder.path} began. Choose another folder."
            )


def _pending(cells: Sequence[Cell], folder: SweepFolder, audit: bool) -> list[Cell]:
    return [
        cell
        for cell in cells
        if not folder.cell(cell).summary.exists() or (audit and not _is_audited(folder.cell(cell)))
    ]


def _finish(
    cells: Sequence[Cell], folder: SweepFolder, audit: bool, backend: Backend, shower: Progress
) -> dict[str, str]:
    """Runs the cells that are not done, and returns the reasons of those that failed, by name."""
    pending = _pending(cells, folder, audit)
    if len(pending) < len(cells):
        shower.note(f"{len(cells) - len(pending):,} of {len(cells):,} cells are already done.")
    failures: dict[str, str] = {}
    if not pending:
        return failures
    with closing(run_cells(backend, pending, folder, audit)) as ended:
        shower.stage("Running the cells", len(pending))
        for cell, failure in ended:
            shower.advance()
            if failure is not None:
                failures[cell.name] = failure
                shower.note(escaped(f"  {cell.label} failed: {failure}"))
    return failures

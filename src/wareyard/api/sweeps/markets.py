"""The saved markets that a sweep's `market.load` names. Its cells all start from one copy of each."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec

from wareyard.api.holdings import holdings
from wareyard.api.sweeps.cells import Cell
from wareyard.api.sweeps.folder import SweepFolder
from wareyard.errors import InputError
from wareyard.scenarios.config.loading import Plan
from wareyard.scenarios.market.saved import open_store


def check_markets(cells: Sequence[Cell], folder: SweepFolder) -> None:
    """Finished cells must have started from the submissions that each market holds today."""
    for load, copy in _loaded_by_finished(cells, folder).items():
        if holdings(copy) != holdings(Path(load)):
            raise InputError(
                f"market.load: {load} has changed since the sweep in {folder.path} began. "
                "Choose another folder."
            )


def copy_markets(cells: Sequence[Cell], folder: SweepFolder) -> None:
    """A copy that a finished cell started from is kept, since even a search changes later queries' times."""
    used = _loaded_by_finished(cells, folder)
    pending = (cell for cell in cells if not folder.cell(cell).summary.exists())
    for load in filter(None, {cell.plan.scenario.market.load for cell in pending}):
        copy = folder.loaded_market(load)
        if load not in used or not copy.exists():
            copy.parent.mkdir(mode=0o700, exist_ok=True)
            copy.unlink(missing_ok=True)
            with closing(open_store(Path(load))) as original:
                original.create(copy, original.heading, original).close()


def from_copy(plan: Plan, folder: SweepFolder) -> Plan:
    """The plan, with the sweep's copy in place of the market that it loads."""
    market = plan.scenario.market
    if market.load is None:
        return plan
    market = msgspec.structs.replace(market, load=str(folder.loaded_market(market.load)))
    return replace(plan, scenario=msgspec.structs.replace(plan.scenario, market=market))


def _loaded_by_finished(cells: Sequence[Cell], folder: SweepFolder) -> dict[str, Path]:
    """For each market, what one finished cell loaded."""
    found = {}
    for cell in cells:
        load, run = cell.plan.scenario.market.load, folder.cell(cell)
        if load and run.summary.exists() and run.loaded_market.exists():
            found[load] = run.loaded_market
    return found

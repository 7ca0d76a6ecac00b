"""A sweep's folder. A cell is written elsewhere and then moved, so it is there whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from wareyard import __version__
from wareyard.api.output import check_output, claim_output
from wareyard.api.sweeps.cells import Cell
from wareyard.errors import InputError
from wareyard.folders import RunFolder, clear_partials, partial_of, read_json, write_json

SWEEP_FORMAT = 1
_EARLIER = ("0.2.0",)
_MANIFEST, _LOCK = "sweep.json", ".lock"


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @property
    def results(self) -> Path:
        return self.path / "results.csv"

    @property
    def unfinished(self) -> Path:
        return self.path / "cells" / "unfinished"

    def cell(self, cell: Cell) -> RunFolder:
        return RunFolder(self.path / "cells" / cell.name)

    def loaded_market(self, load: str) -> Path:
        """The sweep's copy of the market that `market.load` names. Its models are not sealed."""
        return self.path / "private" / f"{hashlib.sha256(os.fsencode(load)).hexdigest()[:16]}.sqlite"

    def check(self, cells: Sequence[Cell]) -> None:
        """The folder must be new or empty, or hold this sweep, or one that this sweep only adds to.

        Another release's sweep is reported on again. It goes on only if that release is known.
        """
        if not (self.path / _MANIFEST).is_file():
            if not self._barely_begun():
                check_output(self.path)
            return
        manifest = read_json(self.path / _MANIFEST, SWEEP_FORMAT)
        finished = self._finished(cells)
        if (
            len(finished) < len(cells)
            and finished
            and manifest.get("version") not in (__version__, *_EARLIER)
        ):
            raise InputError(
                f"{self.path} was begun by wareyard {manifest.get('version')}, whose results may differ from "
                "this release's. Choose another folder."
            )
        if not set(manifest.get("cells", ())) <= {cell.name for cell in cells}:
            raise InputError(
                f"{self.path} holds another sweep, which is never overwritten. To resume it, give the same "
                "scenario and settings; values and seeds may be added. Or choose another folder."
            )

    def _barely_begun(self) -> bool:
        """Whether all that is here is a manifest whose writer was killed."""
        with suppress(OSError):
            return list(self.path.iterdir()) == [partial_of(self.path / _MANIFEST)]
        return False

    def _finished(self, cells: Sequence[Cell]) -> list[Cell]:
        return [cell for cell in cells if self.cell(cell).summary.exists()]

    def _set_aside(self, cells: Sequence[Cell]) -> None:
        """An earlier release's markets are run again, so that one table does not mix two default methods."""
        version = read_json(self.path / _MANIFEST, SWEEP_FORMAT).get("version")
        for cell in self._finished(cells) if version in _EARLIER else ():
            if cell.plan.scenario.kind == "market":
                (kept := self.path / f"cells-{version}").mkdir(exist_ok=True)
                self.cell(cell).path.rename(kept / cell.name)

    @contextmanager
    def begun(self, cells: Sequence[Cell]) -> Iterator[None]:
        """Holds the folder against a second sweep, and clears what an interrupted one left half done."""
        manifest = {"format": SWEEP_FORMAT, "version": __version__, "cells": [cell.name for cell in cells]}
        if not (self.path / _MANIFEST).exists():  # It comes first: it marks the folder as a sweep's.
            path = self.path if self._barely_begun() else claim_output(self.path, "")
            write_json(path / _MANIFEST, manifest)
        try:
            held = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another sweep is running in {self.path}.") from None
        with held:
            if len(self._finished(cells)) < len(cells):
                self._set_aside(cells)
                write_json(self.path / _MANIFEST, manifest)
            shutil.rmtree(self.unfinished, ignore_errors=True)
            clear_partials(self.path)
            self.unfinished.mkdir(parents=True, exist_ok=True)
            try:
                yield
            finally:
                shutil.rmtree(self.unfinished, ignore_errors=True)

"""Measures cases side by side, each in a new process, and saves each as it ends."""

import tempfile
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import replace
from multiprocessing import active_children, get_context
from pathlib import Path
from typing import Any

from benchmarks.figures.cases import Case, Setup
from benchmarks.figures.origin import Origin
from benchmarks.figures.results import ResultsFile, plain
from wareyard.errors import WareyardError
from wareyard.progress import Progress
from wareyard.runtime.threads import ONE_THREAD, environment


def unfinished(cases: Sequence[Case], results: ResultsFile, origin: Origin | None) -> list[Case]:
    """Those that the file lacks from this origin, or with `None`, from any."""
    origins = {name: (each["commit"], each["machine"]) for name, each in results.records().items()}
    return [case for case in cases if case.name not in origins or origin not in (None, origins[case.name])]


class Runner:
    def __init__(self, setup: Setup, results: ResultsFile, origin: Origin, jobs: int, progress: Progress):
        self._setup, self._results, self._origin = setup, results, origin
        self._jobs, self._progress = jobs, progress
        self._waiting: list[Case] = []
        self._running: dict[Future, tuple[Case, ProcessPoolExecutor]] = {}
        self._left_out: dict[str, str] = {}
        self._seconds = {name: record["seconds"] for name, record in results.records().items()}

    def run(self, cases: Sequence[Case]) -> dict[str, str]:
        """Returns why each case that has no new value has none. One that fails does not stop the others."""
        for case in sorted(cases, key=lambda case: case.timed):
            if lacking := [what for need in case.needs if (what := self._setup.lacks(need))]:
                self._left_out[case.name] = f"needs {' and '.join(lacking)}"
            else:
                self._waiting.append(case)
        self._progress.stage(f"Measuring, for about {self._time_left()}", len(self._waiting))
        others = set(active_children())
        try:
            with environment(ONE_THREAD):
                while self._waiting or self._running:
                    while case := self._next():
                        self._start(case)
                    for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                        self._finish(future)
        finally:
            for process in set(active_children()) - others:
                process.terminate()
        return self._left_out

    def _next(self) -> Case | None:
        running = [case for case, _ in self._running.values()]
        if len(running) >= self._jobs or any(case.timed for case in running):
            return None
        to_come = {case.name for case in (*running, *self._waiting)}
        ready = (case for case in self._waiting if to_come.isdisjoint(case.after))
        return next((case for case in ready if not (case.timed and running)), None)

    def _start(self, case: Case) -> None:
        self._waiting.remove(case)
        values = self._results.values() if case.after else {}
        if absent := [name for name in case.after if name not in values or name in self._left_out]:
            self._left_out[case.name] = f"comes after {absent[0]}, which was not measured"
            self._progress.advance()
            return
        process = ProcessPoolExecutor(1, get_context("spawn"))
        earlier = [values[name] for name in case.after]
        self._running[process.submit(_measure, case, self._setup, earlier)] = case, process

    def _finish(self, future: Future) -> None:
        case, process = self._running.pop(future)
        process.shutdown()
        try:
            value, seconds = future.result()
        except Exception as error:
            self._left_out[case.name] = f"failed: {error}"
            lines = [str(error)] if isinstance(error, WareyardError) else traceback.format_exception(error)
            for line in "".join([f"{case.name} failed. ", *lines]).splitlines():
                self._progress.note(line)
        else:
            self._results.add(case.name, value, self._origin, seconds)
            self._progress.note(f"{case.name} took {seconds:.0f} s; about {self._time_left()} left")
        self._progress.advance()

    def _time_left(self) -> str:
        cases = [*self._waiting, *(case for case, _ in self._running.values())]
        seconds = sum(
            self._seconds.get(case.name, case.seconds) / (1 if case.timed else self._jobs) for case in cases
        )
        return f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"


def _measure(case: Case, setup: Setup, earlier: Sequence[Any]) -> tuple[Any, float]:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        value = case.measure(replace(setup, scratch=Path(scratch)), *case.arguments, *earlier)
    return plain(value), time.monotonic() - start

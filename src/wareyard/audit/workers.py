"""Processes that work out pure functions ahead of the audit, which reads the results in its own order.

They are loky's, which unlike the standard library's do not run the caller's script again. Rows reach them
through pipes alone: `joblib.Parallel` would put large arrays in temporary files.
"""

import importlib
import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from wareyard.audit.attacks.candidates import MOST_ROWS, Candidates, Game
from wareyard.audit.truth import Truth
from wareyard.cache import set_budget
from wareyard.errors import WorkerDiedError
from wareyard.methods.rkme.specification import Specification
from wareyard.progress import SILENT, Progress
from wareyard.runtime.threads import ONE_THREAD, environment
from wareyard.signals import uninterrupted

T = TypeVar("T")
Call = tuple[Hashable, ...]

# Starting takes a second, which less work than this does not repay. Work is counted in parties' rows: a party
# costs so many more, and so many columns double a row's cost.
_ROWS_WORTH_WORKERS, _ROWS_A_PARTY, _COLUMNS_A_ROW = 20_000, 200, 100
# What the audit's own process does alone keeps it from feeding more.
_MOST_BY_DEFAULT = 8
_BATCHES_A_WORKER, _LARGEST_BATCH = 32, 16
_MEMO_BYTES = 32 * 2**20  # A reference model is scored once.
_ENVIRONMENT = ONE_THREAD | {
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTHONSAFEPATH": "1",  # The working folder may be a stranger's run, and nothing is imported from it.
    "PYTHONFAULTHANDLER": "",  # A crash gets one message, from the audit.
}
_DIED = (
    "A worker of the audit died, perhaps for want of memory, and nothing was written. "
    "Audit again with fewer: --workers 1 (in Python, workers=1) starts none."
)


class Workers:
    """With no `executor` there are none, and everything is worked out where it is asked for."""

    def __init__(self, executor: Any = None, count: int = 1, progress: Progress = SILENT) -> None:
        self.executor, self.count, self.progress = executor, count, progress


ALONE = Workers()


class Results(Generic[T]):
    """A pure function with a cache, which workers fill with the calls that they are told to `expect`."""

    def __init__(self, function: Callable[..., T], workers: Workers) -> None:
        self._function, self._workers = function, workers
        self._known: dict[Call, T] = {}
        self._begun: dict[Call, tuple[Future[list[T]], int]] = {}

    def expect(self, calls: Iterable[Call]) -> None:
        if (executor := self._workers.executor) is None:
            return
        new = [call for call in dict.fromkeys(calls) if call not in self._known and call not in self._begun]
        size = min(1 + len(new) // (_BATCHES_A_WORKER * self._workers.count), _LARGEST_BATCH)
        for start in range(0, len(new), size):
            batch = new[start : start + size]
            future = executor.submit(_each, self._function, batch)
            self._begun |= {call: (future, place) for place, call in enumerate(batch)}

    def __call__(self, *call: Hashable) -> T:
        if call in self._begun:
            future, place = self._begun.pop(call)
            while not wait([future], timeout=1).done:
                self._workers.progress.advance(0)
            self._known[call] = future.result()[place]
        elif call not in self._known:
            self._known[call] = self._function(*call)
        return self._known[call]


def count_for(truth: Truth | None, effort: int, wanted: int | None) -> int:
    """Without the data there is no work to share."""
    if truth is None:
        return 1
    if wanted:
        return wanted
    rows = sum(min(size, MOST_ROWS) + _ROWS_A_PARTY for size in truth.sizes)
    small = rows * (1 + len(truth.schema.columns) / _COLUMNS_A_ROW) * max(effort, 1) < _ROWS_WORTH_WORKERS
    if small or multiprocessing.current_process().daemon:  # A daemon may have no children.
        return 1
    from joblib import cpu_count

    return min(cpu_count(), _MOST_BY_DEFAULT)


@contextmanager
def open_workers(count: int, progress: Progress) -> Iterator[Workers]:
    """One worker is the caller's own process. Any others end with the block, however it ends."""
    if count == 1:
        yield ALONE
        return
    from joblib.externals.loky import ProcessPoolExecutor

    executor = None
    try:
        # Workers inherit the ignored signals, so Ctrl-C cannot make them print while they start.
        with environment(_ENVIRONMENT), uninterrupted():
            reducers = dict.fromkeys([Candidates, Game, Specification], _snapshot)
            executor = ProcessPoolExecutor(count, reducers, initializer=_begin, initargs=(os.getpid(),))
            executor.submit(int)  # The first call starts them all.
        yield Workers(executor, count, progress)
    except BrokenExecutor:
        raise WorkerDiedError(_DIED) from None
    finally:
        if executor is not None:
            with uninterrupted():
                executor.shutdown(kill_workers=True)


def _snapshot(value: object) -> tuple[Any, ...]:
    """Another thread sends the value, and would fail if the audit filled a cached property meanwhile."""
    return object.__new__, (type(value),), vars(value).copy()


def _each(function: Callable[..., T], calls: Sequence[Call]) -> list[T]:
    return [function(*call) for call in calls]


def _begin(parent: int) -> None:
    from joblib.externals.loky import process_executor

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    # Loky takes a growth of 300 MB for a leak, and replaces the worker with a warning. Imports come close.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    set_budget(_MEMO_BYTES)
    importlib.import_module("wareyard.audit.examine")  # While the trace is being verified.


def _end_with(parent: int) -> None:
    """For an audit that is killed outright, after which loky's workers would wait for ever."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)

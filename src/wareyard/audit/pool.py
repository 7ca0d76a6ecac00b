"""The audit's worker processes, from their start to their end.

They are loky's, which unlike the standard library's do not run the caller's script again. Rows reach them
through pipes alone: `joblib.Parallel` would put large arrays in temporary files.
"""

import gc
import importlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from multiprocessing import connection
from typing import Any, TypeVar

from wareyard.audit.attacks.candidates import Candidates, Game
from wareyard.cache import set_budget
from wareyard.methods.rkme.specification import Specification
from wareyard.progress import Progress
from wareyard.runtime.garbage import OBJECTS_A_COLLECTION
from wareyard.runtime.threads import ONE_THREAD, environment
from wareyard.signals import uninterrupted

T = TypeVar("T")

_MEMO_BYTES = 32 * 2**20  # A reference model is scored once.
_ENVIRONMENT = ONE_THREAD | {
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTHONSAFEPATH": "1",  # The working folder may be a stranger's run, and nothing is imported from it.
    "PYTHONFAULTHANDLER": "",  # A crash gets one message, from the audit.
    # Or glibc gives large arrays back to the system after each call, which doubles the time of some attacks.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
}


class Pool:
    """Once a worker has died, `submit` and `result` raise `BrokenExecutor`."""

    def __init__(self, count: int, progress: Progress) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self.count, self._progress = count, progress
        reducers = dict.fromkeys([Candidates, Game, Specification], _snapshot)
        # Workers inherit the ignored signals, so Ctrl-C cannot make them print while they start.
        with environment(_ENVIRONMENT), uninterrupted():
            executor = ProcessPoolExecutor(count, reducers, initializer=_begin, initargs=(os.getpid(),))
            executor.submit(int)  # The first call starts them all.
            self._executor, self._processes = executor, list(executor._processes.values())
            # Loky keeps the workers' ends of the pipes open here, so its threads would wait for ever on a
            # worker that ended in the middle of a message.
            executor._call_queue._reader.close()
            executor._result_queue._writer.close()

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        return self._executor.submit(function, *arguments)

    def result(self, future: Future[T]) -> T:
        while not wait([future], timeout=1).done:
            if not all(map(_alive, self._processes)):
                raise BrokenExecutor
            self._progress.advance(0)
        return future.result()

    def close(self) -> None:
        with uninterrupted():
            for process in filter(_alive, self._processes):
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            # Not `kill_workers`: with it, loky forgets the queued work and then raises when it looks for it.
            self._executor.shutdown()


def cores() -> int:
    """Those that this process may use, within any limit on its container."""
    from joblib import cpu_count

    return cpu_count()


def _alive(process: Any) -> bool:
    return not connection.wait([process.sentinel], timeout=0)


def _snapshot(value: object) -> tuple[Any, ...]:
    """Another thread sends the value, and would fail if the audit filled a cached property meanwhile."""
    return object.__new__, (type(value),), vars(value).copy()


def _begin(parent: int) -> None:
    from joblib.externals.loky import process_executor

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    # Loky takes a growth of 300 MB for a leak, and replaces the worker with a warning. Imports come close.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    set_budget(_MEMO_BYTES)
    gc.set_threshold(OBJECTS_A_COLLECTION)
    importlib.import_module("wareyard.audit.examine")  # While the trace is being verified.
    gc.freeze()


def _end_with(parent: int) -> None:
    """For an audit that is killed outright, after which loky's workers would wait for ever."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)

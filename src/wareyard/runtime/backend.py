"""Where hosts live: in Ray actors, or in this process."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

from wareyard.errors import InputError, RunError, suggest

BACKENDS = ("ray", "local")
# An actor costs about 130 MiB, so a large machine does not get one for each core unasked.
_MOST_DEFAULT_WORKERS = 8
MAX_WORKERS = 1024


class WorkerDiedError(RunError):
    """A worker's process ended, and its state is gone."""


class Backend(Protocol):
    """A worker holds one object, and runs calls on it one at a time, in order."""

    @property
    def workers(self) -> int:
        """How many can usefully run at once."""

    @property
    def separate(self) -> bool:
        """Whether each worker is a process of its own."""

    def start(self, make: Callable[[], object]) -> Any: ...

    def stop(self, worker: Any) -> None: ...

    def call(self, worker: Any, method: str, *arguments: object) -> Hashable:
        """A ticket for the result."""

    def next_done(self, tickets: Sequence[Any]) -> Any:
        """Wait until one of the tickets has its result, and return that ticket."""

    def result(self, ticket: Any) -> Any:
        """Raises the call's `WareyardError`, or `WorkerDiedError`."""


class LocalBackend:
    """Runs each call when its result is asked for."""

    workers = 1
    separate = False

    def start(self, make: Callable[[], object]) -> object:
        return make()

    def stop(self, worker: object) -> None:
        pass

    def call(self, worker: object, method: str, *arguments: object) -> Hashable:
        return partial(getattr(worker, method), *arguments)

    def next_done(self, tickets: Sequence[Any]) -> Any:
        return tickets[0]

    def result(self, ticket: Callable[[], Any]) -> Any:
        return ticket()


def check_backend(name: str, workers: int | None) -> None:
    if name not in BACKENDS:
        raise InputError(f"Unknown backend {name!r}. {suggest(name, BACKENDS)}")
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MAX_WORKERS):
        raise InputError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}.")


@contextmanager
def open_backend(name: str = "ray", workers: int | None = None) -> Iterator[Backend]:
    """If this starts Ray, it also ends it. A Ray that the caller started is used, and left running."""
    check_backend(name, workers)
    if name == "local":
        yield LocalBackend()
        return
    from wareyard.runtime.ray_backend import open_ray

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with open_ray(workers or min(cores, _MOST_DEFAULT_WORKERS)) as backend:
        yield backend

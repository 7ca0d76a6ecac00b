"""Where hosts live: in Ray actors, or in this process."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

from wareyard.errors import InputError, suggest
from wareyard.progress import SILENT, Progress
from wareyard.protocol.crew import Objects
from wareyard.runtime.address import address_problem

BACKENDS = ("ray", "local")
MAX_WORKERS = 1024


class Remote(Objects, Protocol):
    """The part of a backend that can be sent to a worker, and used there."""

    def call(self, worker: Any, method: str, *arguments: object) -> Hashable: ...

    def task(self, function: Callable[..., object], *arguments: object) -> Hashable:
        """A ticket for the result of a pure function, which the backend's `result` takes too."""

    def result(self, ticket: Any) -> Any: ...


class Backend(Protocol):
    """A worker holds one object, and runs calls on it one at a time, in order."""

    @property
    def workers(self) -> int:
        """How many can usefully run at once."""

    @property
    def separate(self) -> bool:
        """Whether each worker is a process of its own."""

    @property
    def shares_files(self) -> bool:
        """Whether every worker is known to see the files that this process sees."""

    @property
    def memory(self) -> float:
        """The bytes that all workers together may use."""

    @property
    def object_bytes(self) -> float:
        """The bytes that shared objects can take in memory."""

    @property
    def remote(self) -> Remote: ...

    def start(self, make: Callable[[], object]) -> Any: ...

    def stop(self, worker: Any) -> None: ...

    def call(self, worker: Any, method: str, *arguments: object) -> Hashable:
        """A ticket for the result."""

    def to_keep(self, value: object) -> object:
        """Stands for an argument that the worker will keep. It must hold no worker and no shared value."""

    def done(self, tickets: Sequence[Any]) -> Sequence[Any]:
        """Wait until one of the tickets has its result, and return all that have theirs by then."""

    def result(self, ticket: Any) -> Any:
        """Raises the call's `WareyardError`, or `WorkerDiedError`."""


class _Value(NamedTuple):
    value: Any

    def get(self) -> Any:
        return self.value


class _LocalRemote:
    """Runs each call at once, since nobody may ask for its result."""

    def share(self, value: object) -> _Value:
        return _Value(value)

    def call(self, worker: Any, method: str, *arguments: object) -> Hashable:
        return self.task(getattr(worker, method), *arguments)

    def task(self, function: Callable[..., object], *arguments: object) -> Hashable:
        return _Value(function(*arguments)).get

    def result(self, ticket: Callable[[], Any]) -> Any:
        return ticket()


class LocalBackend:
    """Runs each call when its result is asked for."""

    workers = 1
    separate = False
    shares_files = True
    memory = object_bytes = math.inf
    remote = _LocalRemote()

    def start(self, make: Callable[[], object]) -> object:
        return make()

    def stop(self, worker: object) -> None:
        pass

    def call(self, worker: object, method: str, *arguments: object) -> Hashable:
        return partial(getattr(worker, method), *arguments)

    def to_keep(self, value: object) -> object:
        return value

    def done(self, tickets: Sequence[Any]) -> Sequence[Any]:
        return tickets[:1]

    def result(self, ticket: Callable[[], Any]) -> Any:
        return ticket()


def check_workers(workers: int | None) -> None:
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MAX_WORKERS):
        raise InputError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}.")


def check_backend(name: str, workers: int | None, address: str | None = None) -> None:
    if name not in BACKENDS:
        raise InputError(f"Unknown backend {name!r}. {suggest(name, BACKENDS)}")
    check_workers(workers)
    if address is not None and name != "ray":
        raise InputError("An address is that of a Ray cluster, so it needs the ray backend.")
    if address is not None and (problem := address_problem(address)):
        raise InputError(problem)


@contextmanager
def open_backend(
    name: str = "ray",
    workers: int | None = None,
    address: str | None = None,
    learners: Collection[str] = (),
    progress: Progress = SILENT,
) -> Iterator[Backend]:
    """A Ray that this starts, it also ends. One that the caller started is used, and left running.

    `address` is HOST:PORT, "auto" or "local". Without it, `RAY_ADDRESS` is honoured.
    `learners` are the import paths of the caller's own code, which every worker must be able to use.
    """
    check_backend(name, workers, address)
    if name == "local":
        yield LocalBackend()
        return
    from wareyard.runtime.ray_backend.actors import open_ray

    with open_ray(workers, address, MAX_WORKERS, learners, progress) as backend:
        yield backend

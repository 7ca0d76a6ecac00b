"""Ray actors as workers, and a Ray that starts without contacting anything. Only this module imports Ray."""

import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from wareyard.errors import RunError, WareyardError
from wareyard.runtime.backend import WorkerDiedError
from wareyard.runtime.ray_switches import PRIVATE, QUIET, WORKER
from wareyard.runtime.threads import environment, single_threaded

with environment(QUIET):
    _excepthook = sys.excepthook
    import ray

    sys.excepthook = _excepthook

_OBJECT_STORE_BYTES = 512 * 2**20
# Ray's sockets live under its temporary folder, and a socket's path may have about 100 bytes.
_LONGEST_TEMP_PATH = 20


class _Worker:
    """The actor. It hands back our own errors as values, because Ray would rewrite their messages."""

    def __init__(self, make: Callable[[], object]) -> None:
        # For a Ray that somebody else started, whose workers do not inherit our environment.
        os.environ.update(WORKER)
        self._limits = single_threaded()
        self._limits.__enter__()
        self._held = make()

    def call(self, method: str, *arguments: object) -> tuple[Any, WareyardError | None]:
        try:
            return getattr(self._held, method)(*arguments), None
        except WareyardError as error:
            return None, error


class RayBackend:
    separate = True

    def __init__(self, workers: int) -> None:
        self.workers = workers
        # An actor that asks for a CPU when none is free waits for ever, and a retried call runs twice.
        self._actor = ray.remote(num_cpus=0, max_restarts=0, max_task_retries=0)(_Worker)

    def start(self, make: Callable[[], object]) -> Any:
        return self._actor.remote(make)

    def stop(self, worker: Any) -> None:
        ray.kill(worker)

    def call(self, worker: Any, method: str, *arguments: object) -> Hashable:
        return worker.call.remote(method, *arguments)

    def next_done(self, tickets: Sequence[Any]) -> Any:
        return tickets[0] if len(tickets) == 1 else ray.wait(list(tickets))[0][0]

    def result(self, ticket: Any) -> Any:
        try:
            value, error = ray.get(ticket)
        except ray.exceptions.RayTaskError as failure:
            raise RunError(f"A Ray worker failed with {failure.cause!r}.") from failure
        except ray.exceptions.RayError as failure:
            raise WorkerDiedError(f"A Ray worker died: {str(failure).splitlines()[0]}") from failure
        if error is not None:
            raise error
        return value


@contextmanager
def open_ray(workers: int) -> Iterator[RayBackend]:
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_own_ray(workers))
        yield RayBackend(workers)


@contextmanager
def quiet_switches() -> Iterator[None]:
    """All that keeps a starting Ray from contacting the outside. If a switch is gone, Ray does not start."""
    private = ray._private
    with ExitStack() as stack:
        stack.enter_context(environment(QUIET | PRIVATE | WORKER))
        try:
            for owner, name, value in [
                # Even without a dashboard, its process starts, and asks cloud metadata addresses.
                (private.node.Node, "start_api_server", lambda *_, **__: None),
                # The autoscaler has nothing to scale.
                (private.node.Node, "start_monitor", lambda *_, **__: None),
                # These were read at import, which the caller may have done without our environment.
                (private.ray_constants, "ENABLE_RAY_CLUSTER", False),
                (private.ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
                (private.auto_init_hook, "enable_auto_connect", False),
            ]:
                stack.enter_context(mock.patch.object(owner, name, value))
        except AttributeError as error:
            raise RunError(
                f"Ray {ray.__version__} lacks a switch that keeps it from contacting the outside, "
                f"so it was not started ({error}). Install the Ray that wareyard requires."
            ) from None
        yield


@contextmanager
def _own_ray(workers: int) -> Iterator[None]:
    temp = tempfile.gettempdir()
    short = temp if len(os.fsencode(temp)) <= _LONGEST_TEMP_PATH or not Path("/tmp").is_dir() else "/tmp"
    with (
        quiet_switches(),
        tempfile.TemporaryDirectory(prefix="wy", dir=short, ignore_cleanup_errors=True) as folder,
        _cleaned_up(folder),
    ):
        try:
            ray.init(
                address="local",
                num_cpus=workers,
                num_gpus=0,
                resources={"TPU": 0},  # Looking for TPUs asks a metadata address.
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=folder,
            )
        except Exception as error:  # Ray raises bare exceptions here.
            raise RunError(f"Ray did not start: {error}") from error
        yield


@contextmanager
def _cleaned_up(folder: str) -> Iterator[None]:
    """End every process of the Ray whose files are in `folder`, even if it had not finished starting."""
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        with _uninterrupted():
            processes = _processes_of(folder)
            try:
                ray.shutdown()
            finally:
                for process in processes:
                    with suppress(psutil.Error):
                        process.kill()
                psutil.wait_procs([process for process in processes if _alive(process)], timeout=2)
            _handle(signal.SIGTERM, on_terminate)


def _processes_of(folder: str) -> list[psutil.Process]:
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in argument for argument in child.cmdline()):
                found += [child, *child.children(recursive=True)]
    return found


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not cut the clean-up short."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    _handle(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        _handle(signal.SIGINT, on_interrupt)


def _handle(number: int, handler: Any) -> None:
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(number, handler)

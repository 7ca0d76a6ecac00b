"""Starts a Ray that contacts nothing beyond loopback, and ends every one of its processes."""

import logging
import os
import random
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import ray

from wareyard.errors import RunError
from wareyard.runtime.ray_backend.switches import OWN_RAY, QUIET, WORKER
from wareyard.runtime.threads import environment

_OBJECT_STORE_BYTES = 512 * 2**20
# Ray's sockets live under its temporary folder, and a socket's path may have about 100 bytes.
_LONGEST_TEMP_PATH = 20


@contextmanager
def quiet_switches() -> Iterator[None]:
    """All that keeps a starting Ray from contacting the outside. If a switch is gone, Ray does not start."""
    private = ray._private
    with ExitStack() as stack:
        stack.enter_context(environment(QUIET | WORKER))
        try:
            for owner, name, value in [
                # Even without a dashboard, its process starts, and asks cloud metadata addresses.
                (private.node.Node, "start_api_server", lambda *_, **__: None),
                # These two would only slow the start: there is nothing to scale, and no log is shown.
                (private.node.Node, "start_monitor", lambda *_, **__: None),
                (private.node.Node, "start_log_monitor", lambda *_, **__: None),
                # These were read at import, which the caller may have done without our environment.
                (private.ray_constants, "ENABLE_RAY_CLUSTER", False),
                (private.ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
                (private.auto_init_hook, "enable_auto_connect", False),
            ]:
                # `getattr` raises if the switch is gone, which `setattr` alone would not notice.
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
        except AttributeError as error:
            raise RunError(
                f"Ray {ray.__version__} lacks a switch that keeps it from contacting the outside, "
                f"so it was not started ({error}). Install the Ray that wareyard requires."
            ) from None
        yield


@contextmanager
def own_ray(workers: int) -> Iterator[None]:
    temp = tempfile.gettempdir()
    short = temp if len(os.fsencode(temp)) <= _LONGEST_TEMP_PATH or not Path("/tmp").is_dir() else "/tmp"
    with (
        quiet_switches(),
        environment(OWN_RAY),
        process_kept(),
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
def process_kept() -> Iterator[None]:
    """Ray takes over SIGTERM and `breakpoint()`, and draws from Python's global stream. Undo all three."""
    on_terminate, state = signal.getsignal(signal.SIGTERM), random.getstate()
    try:
        with environment({"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}):
            yield
    finally:
        random.setstate(state)
        _handle(signal.SIGTERM, on_terminate)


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

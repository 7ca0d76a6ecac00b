"""Starts a Ray that contacts nothing beyond loopback, and ends every one of its processes."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import ray

from wareyard.errors import RunError
from wareyard.runtime.address import JOB_VARIABLE, VARIABLE
from wareyard.runtime.ray_backend.process import process_kept
from wareyard.runtime.ray_backend.reaper import MARK
from wareyard.runtime.ray_backend.switches import OWN_RAY, QUIET, WORKER
from wareyard.runtime.ray_backend.workspace import workspace
from wareyard.runtime.threads import environment
from wareyard.signals import uninterrupted

_SHARED_MEMORY = Path("/dev/shm")
# Where shared memory has no room for so much, as in a container, Ray maps a file in its own folder instead.
_LEAST_STORE_BYTES = 512 * 2**20
# These would tie a new Ray to another cluster: to its head, its job's packages, or its head's database.
_OTHER_CLUSTERS = (VARIABLE, JOB_VARIABLE, "RAY_REDIS_ADDRESS")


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
                # These two leave SIGTERM to the program. Ray would print a stack dump, and exit.
                (private.ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
                (private.utils, "set_sigterm_handler", lambda _: None),
                # Ray would print its notices, as of a dead node, among the results.
                (
                    private.worker,
                    "print_to_stdstream",
                    partial(_to_stderr, private.worker.print_to_stdstream),
                ),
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


def _to_stderr(show: Callable[..., None], notice: dict[str, object], ignore_prefix: bool) -> None:
    show(notice | {"is_err": True}, ignore_prefix)


@contextmanager
def own_ray(workers: int) -> Iterator[None]:
    with process_kept(OWN_RAY, _OTHER_CLUSTERS), quiet_switches(), workspace() as folder:
        try:
            _start(workers, folder)
            yield
        finally:
            with uninterrupted():
                ray.shutdown()


def _start(workers: int, folder: Path) -> None:
    try:
        # Without SPT_NOENV, a process that Ray renames would overwrite its environment, and so its mark.
        with environment({MARK: str(folder), "SPT_NOENV": "1"}):
            ray.init(
                address="local",
                num_cpus=workers,
                num_gpus=0,
                resources={"TPU": 0},  # Looking for TPUs asks a metadata address.
                object_store_memory=_store_bytes(),
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=str(folder / "r"),  # Ray lets everyone write to the folder that it is given.
            )
    except Exception as error:  # Ray raises bare exceptions here.
        raise RunError(f"Ray did not start: {error}") from error


def _store_bytes() -> int:
    """A quarter of the free memory, as far as shared memory has room. Only the pages in use take any.

    Near its limit, Ray has every process collect garbage again and again, and spills objects to disk.
    """
    shared = shutil.disk_usage(_SHARED_MEMORY).free if _SHARED_MEMORY.is_dir() else 0
    # Unlike psutil's, Ray's estimate knows a container's limit. Others may take shared memory meanwhile.
    return max(_LEAST_STORE_BYTES, min(ray._private.utils.estimate_available_memory() // 4, shared * 3 // 4))

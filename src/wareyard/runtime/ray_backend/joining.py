"""Finds, joins and leaves a Ray cluster that somebody else runs."""

import atexit
import logging
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress

import psutil
import ray

from wareyard.errors import InputError
from wareyard.runtime.ray_backend.head import Head, in_background, knock
from wareyard.runtime.ray_backend.process import process_kept
from wareyard.runtime.ray_backend.reaper import MARK
from wareyard.runtime.ray_backend.start import quiet_switches

_LEAVE_SECONDS = 15


def find_cluster() -> str:
    """The head of the cluster that this machine is a node of. Of several, the one that was started last."""
    heads = set()
    for process in psutil.process_iter(["name", "cmdline", "environ"]):
        # The Ray of another run is its own, and may end at any moment.
        if process.info["name"] == "raylet" and MARK not in (process.info["environ"] or {}):
            flags = (word.partition("=") for word in process.info["cmdline"] or ())
            heads |= {value for flag, _, value in flags if flag == "--gcs-address"}
    with suppress(OSError):
        if (last := ray._private.utils.read_ray_address()) in heads:
            return last
    if len(heads) > 1:
        raise InputError(
            f"This machine is in several Ray clusters: {', '.join(sorted(heads))}. Give one as --address."
        )
    if not heads:
        raise InputError(
            'The address is "auto", but no Ray cluster is running on this machine. '
            "Run wareyard on one of a cluster's nodes, or give --address local to start a Ray of its own."
        )
    return heads.pop()


@contextmanager
def joined(address: str) -> Iterator[Head]:
    """The token and the TLS certificates come from Ray's own environment variables."""
    knock(address)
    head = Head(address)
    with process_kept({}), quiet_switches():
        try:
            try:
                ray.init(address=address, log_to_driver=False, logging_level=logging.CRITICAL)
            except Exception as error:  # Ray raises bare exceptions here.
                raise InputError(f"Cannot join the Ray cluster at {address}. {_explain(error)}") from error
            yield head
        finally:
            if head.present:
                ray.shutdown()
            else:
                _leave_unheard()


def _leave_unheard() -> None:
    """`ray.shutdown` would wait for ever to tell the lost head that it no longer listens."""
    worker = vars(ray._private.worker.global_worker)
    worker["threads_stopped"].set()
    for name in ("gcs_error_subscriber", "gcs_log_subscriber"):
        if name in worker:
            in_background(worker.pop(name).close)
    if not wait([in_background(ray.shutdown)], _LEAVE_SECONDS).done:
        atexit.unregister(ray.shutdown)


def _explain(error: Exception) -> str:
    if isinstance(error, ray.exceptions.AuthenticationError):
        return "The token is missing or wrong: set RAY_AUTH_MODE=token and the cluster's RAY_AUTH_TOKEN."
    if "No node info found" in str(error.__cause__):
        return "This machine is not one of its nodes: run wareyard on the head or on a worker."
    return " ".join(str(error).split())

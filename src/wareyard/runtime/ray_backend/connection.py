"""Uses the caller's running Ray, joins a cluster, or starts a Ray, and tells the user which."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import ray

from wareyard.errors import InputError
from wareyard.progress import Progress
from wareyard.runtime.address import AUTO, LOCAL, Target, choose_target
from wareyard.runtime.ray_backend.head import Head
from wareyard.runtime.ray_backend.joining import find_cluster, joined
from wareyard.runtime.ray_backend.start import own_ray


@contextmanager
def connected(address: str | None, cpus: int, progress: Progress) -> Iterator[tuple[Head, bool]]:
    """Ray's head, and whether this started it, with `cpus` CPUs."""
    if ray.is_initialized():
        head = _running(address)
        progress.note(
            f"  Using the Ray that this program started or joined, at {head.address}: {_size(head)}."
        )
        yield head, False
    elif (target := choose_target(address)).address == LOCAL:
        progress.stage("Starting Ray")
        with own_ray(cpus):
            yield Head(ray.get_runtime_context().gcs_address), True
    else:
        progress.stage("Joining the cluster")
        with _joined(target) as head:
            why = f"found by {target.source} auto" if target.address == AUTO else f"named by {target.source}"
            progress.note(f"  Joined the Ray cluster at {head.address}, {why}: {_size(head)}.")
            yield head, False


def _running(wanted: str | None) -> Head:
    if not ray._private.worker.global_worker.connected:
        raise InputError(
            "This program is connected through Ray Client, which wareyard does not use. Submit it with "
            "`ray job submit`, or run it on one of the cluster's nodes."
        )
    address = ray.get_runtime_context().gcs_address
    if wanted not in (None, AUTO, address) and not _endpoints(str(wanted)) & _endpoints(address):
        raise InputError(
            f"Ray is already running in this process, at {address} and not {wanted!r}. "
            "Leave the address out to use it, or call ray.shutdown() first."
        )
    return Head(address)


def _endpoints(address: str) -> set[object]:
    host, _, port = address.rpartition(":")
    with suppress(OSError, OverflowError, UnicodeError):
        return {found[4] for found in socket.getaddrinfo(host.strip("[]"), port)} if host else set()
    return set()


@contextmanager
def _joined(target: Target) -> Iterator[Head]:
    """A refusal names an address's source, unless the user has just typed it."""
    with ExitStack() as stack:
        try:
            head = stack.enter_context(joined(find_cluster() if target.address == AUTO else target.address))
        except InputError as error:
            if target.source == "--address":
                raise
            raise InputError(f"{error} The address comes from {target.source}.") from error
        yield head


def _size(head: Head) -> str:
    cpus = [node["Resources"].get("CPU", 0) for node in head.ask(ray.nodes) if node["Alive"]]
    counts = {"node": len(cpus), "CPU": int(sum(cpus))}
    return ", ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())

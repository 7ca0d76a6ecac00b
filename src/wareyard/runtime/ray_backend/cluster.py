"""Joins a Ray cluster that somebody else runs, and checks that its nodes can take part."""

import logging
import os
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wareyard.errors import InputError
from wareyard.runtime.ray_backend.start import process_kept, quiet_switches

_CONNECT_SECONDS = 5
_PROBE_SECONDS = 120
_PACKAGES = ("wareyard", "numpy", "scipy", "scikit-learn", "lightgbm", "onnx", "onnxruntime", "msgspec")
# How HTTP/2, and so Ray's gRPC, begins: a preface and a SETTINGS frame, which the server answers in kind.
_SETTINGS = b"\x04"
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + _SETTINGS + bytes(5)


@contextmanager
def joined(address: str) -> Iterator[None]:
    """The token and the TLS certificates come from Ray's own environment variables."""
    if ray.is_initialized():
        raise InputError("Ray is already running in this process. Leave the address out to use it.")
    knock(address)
    with quiet_switches(), process_kept():
        try:
            try:
                ray.init(address=address, log_to_driver=False, logging_level=logging.CRITICAL)
            except Exception as error:  # Ray raises bare exceptions here.
                raise InputError(f"Cannot join the Ray cluster at {address}. {_explain(error)}") from error
            yield
        finally:
            ray.shutdown()


def knock(address: str) -> None:
    """Ray would try for a minute or more before it reported a wrong address or certificate."""
    host, _, port = address.rpartition(":")
    with ExitStack() as stack:
        try:
            link = stack.enter_context(
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS)
            )
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Nothing answers at {address}: {error}. Is the cluster's head running?"
            ) from None
        try:
            if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
                link = stack.enter_context(_tls().wrap_socket(link))
            link.sendall(_GREETING)
            if link.recv(9)[3:4] != _SETTINGS:
                raise ConnectionError("it does not speak gRPC")
        except OSError as error:
            raise InputError(
                f"Something answers at {address}, but not as Ray would ({error}). "
                "Check the port, RAY_USE_TLS and the certificates."
            ) from None


def _tls() -> ssl.SSLContext:
    authority, certificate, key = (
        os.environ.get(f"RAY_TLS_{n}", "") for n in ("CA_CERT", "SERVER_CERT", "SERVER_KEY")
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False  # This only knocks. Ray makes its own connection, and its own checks.
    context.set_alpn_protocols(["h2"])
    context.load_verify_locations(authority)
    context.load_cert_chain(certificate, key)
    return context


def _explain(error: Exception) -> str:
    if isinstance(error, ray.exceptions.AuthenticationError):
        return "The token is missing or wrong: set RAY_AUTH_MODE=token and the cluster's RAY_AUTH_TOKEN."
    if "No node info found" in str(error.__cause__):
        return "This machine is not one of its nodes: run wareyard on the head or on a worker."
    return " ".join(str(error).split())


def working_nodes() -> dict[str, float]:
    """The CPUs of each live node that has any. A head without CPUs is meant to be left alone."""
    cpus = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]}
    return {node: count for node, count in sorted(cpus.items()) if count}


def on_node(node: str, soft: bool = True) -> Any:
    return NodeAffinitySchedulingStrategy(node, soft=soft)


def check_installations() -> None:
    """Other versions would give other numbers, or fail in the middle of a run."""
    probe = _probe()
    remote = ray.remote(num_cpus=0, max_retries=0)(probe)
    here, names = probe(), {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes()}
    asked = {node: remote.options(scheduling_strategy=on_node(node)).remote() for node in working_nodes()}
    for node, answer in asked.items():
        try:
            there = ray.get(answer, timeout=_PROBE_SECONDS)
        except ray.exceptions.RayError as error:
            raise InputError(
                f"The node {names[node]} does not run tasks: {str(error).splitlines()[0]}"
            ) from error
        for package, version in here.items():
            if there[package] != version:
                raise InputError(
                    f"The node {names[node]} has {package} {there[package] or 'missing'}, and this one has "
                    f"{version or 'none'}. Install the same wheel and lock file on every node."
                )


def _probe() -> Callable[[], dict[str, str | None]]:
    # Ray sends a nested function as code, so this runs even on a node that lacks wareyard.
    def versions() -> dict[str, str | None]:
        import importlib.metadata

        found: dict[str, str | None] = {}
        for package in _PACKAGES:
            try:
                found[package] = importlib.metadata.version(package)
            except importlib.metadata.PackageNotFoundError:
                found[package] = None
        return found

    return versions

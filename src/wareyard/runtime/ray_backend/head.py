"""Notices that Ray's head is gone. Ray itself would block every call, and at last end the whole process."""

import os
import socket
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import TypeVar

from wareyard.errors import InputError, RunError

T = TypeVar("T")

# Long enough for a busy or restarting head, and shorter than the minute after which Ray gives up.
_PATIENCE_SECONDS = 20
# The head is asked this often whether it is still there.
QUIET_SECONDS = 3
_CONNECT_SECONDS = 5
# How HTTP/2, and so Ray's gRPC, begins: a preface and a SETTINGS frame, which the server answers in kind.
_SETTINGS = b"\x04"
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + _SETTINGS + bytes(5)


class Head:
    def __init__(self, address: str) -> None:
        self.address = address
        self.lost = False
        # A Ray that the caller set up may reach its head in a way that we cannot.
        self._watched = answers(address)
        self._heard = time.monotonic()

    def check(self) -> None:
        """Returns once the head answers."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._watched and not self.lost and not answers(self.address):
            self.lost = time.monotonic() > deadline
            time.sleep(0.5)
        if self.lost:
            raise RunError(
                f"Ray's head at {self.address} no longer answers. Once Ray can run again, repeat the "
                "command: for a run, with --resume and its folder as --out."
            )
        self._heard = time.monotonic()

    def check_if_due(self) -> None:
        """Workers go on answering without a head, until Ray ends them and the driver."""
        if time.monotonic() > self._heard + QUIET_SECONDS:
            self.check()

    def ask(self, question: Callable[[], T]) -> T:
        """Make a call of Ray's that needs the head, and give it up if the head is lost meanwhile."""
        if self.lost:
            self.check()
        answer = in_background(question)
        while not wait([answer], QUIET_SECONDS).done:
            self.check()
        return answer.result()

    @property
    def present(self) -> bool:
        """Whether it answers now, without waiting for it to come back."""
        return not self._watched or (not self.lost and answers(self.address))


def in_background(work: Callable[[], T]) -> Future[T]:
    """On a thread that the process does not wait for when it exits, as it would for an executor's."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def answers(address: str) -> bool:
    try:
        knock(address)
    except InputError:
        return False
    return True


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

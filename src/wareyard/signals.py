"""How a job is stopped from outside: by Ctrl-C, or by SIGTERM, which counts as the same."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """SIGTERM raises `KeyboardInterrupt`, unless the program has made its own choice for it."""
    chosen = signal.getsignal(signal.SIGTERM)
    with _handled(signal.SIGTERM, signal.default_int_handler if chosen is signal.SIG_DFL else chosen):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For a clean-up that a second signal must not cut short."""
    with _handled(signal.SIGINT, signal.SIG_IGN), _handled(signal.SIGTERM, signal.SIG_IGN):
        yield


@contextmanager
def _handled(number: int, handler: Any) -> Iterator[None]:
    # Only the main thread may set a handler, and one that was set outside Python cannot be put back.
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(number) is None:
        yield
        return
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)

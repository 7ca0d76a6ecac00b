"""The driver's side: starts the template, and leads a starting Ray to it."""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from wareyard.runtime.threads import environment
from wareyard.signals import uninterrupted

T = TypeVar("T")

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Template:
    """`variables` lead a new Python process to it. Without them, there is no template."""

    variables: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def serving(self, opening: AbstractContextManager[T]) -> Iterator[T]:
        """Enters `opening`. A Ray that it starts gets its workers from the template while both last."""
        with ExitStack() as stack:
            with environment(self.variables):
                opened = stack.enter_context(opening)
            yield opened


@contextmanager
def early_imports(backend: str, address: str | None, modules: Sequence[str] = ()) -> Iterator[Template]:
    """A template that imports Ray and `modules`, if the run will start a Ray of its own. It needs Linux."""
    with ExitStack() as stack:
        template = Template()
        if sys.platform == "linux" and backend == "ray" and _is_own_ray(address):
            try:
                template = _start(modules, stack)
            except OSError:  # Workers then start as Ray would start them.
                stack.close()
        yield template


def _is_own_ray(address: str | None) -> bool:
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return not running and (address or os.environ.get("RAY_ADDRESS") or "local") == "local"


def _start(modules: Sequence[str], stack: ExitStack) -> Template:
    name = f"wareyard-{secrets.token_hex(16)}"
    # It listens before the template exists, so an early request waits. An abstract name leaves no file.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{name}")
        listener.listen(socket.SOMAXCONN)
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path if isinstance(entry, str))
        process = subprocess.Popen(
            [sys.executable, "-P", _HERE / "template.py", str(listener.fileno()), path, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    stack.callback(_end, process)
    paths = filter(None, [str(_HERE / "hook"), os.environ.get("PYTHONPATH")])
    return Template({"PYTHONPATH": os.pathsep.join(paths), "WAREYARD_TEMPLATE": name})


def _end(process: "subprocess.Popen[bytes]") -> None:
    with uninterrupted(), process:
        process.kill()

"""The process that workers are forked from: `template.py SOCKET PATH MODULE...`.

It holds no data and no secret, and starts no thread. It ends when its input closes, as when the driver dies.
"""

import fcntl
import gc
import importlib
import json
import os
import resource
import runpy
import select
import signal
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

_LIBRARIES = ("onnx", "onnxruntime", "scipy.optimize", "scipy.cluster.hierarchy")
_TOKEN = "RAY_AUTH_TOKEN"


def prepare(modules: list[str]) -> dict[str, str]:
    """Imports under the switches of our own Ray. Returns the variables that the imports may have read."""
    # Importing the switches as a module would import Ray before they are set.
    switches = runpy.run_path(str(Path(__file__).parents[1] / "ray_backend" / "switches.py"))
    ours = switches["QUIET"] | switches["OWN_RAY"] | switches["WORKER"]
    os.environ.update(ours)
    os.environ.pop(_TOKEN, None)
    assumed = {name: value for name, value in os.environ.items() if name in ours or name.startswith("RAY_")}
    # Ray wakes an idle worker 100 times a second. Under this policy it does not push a busy one off its core.
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    gc.disable()
    for module in ("wareyard.runtime.ray_backend.actors", *modules, *_LIBRARIES):
        importlib.import_module(module)
    gc.freeze()  # A copy's collector then neither walks these objects nor makes its own copy of their pages.
    gc.enable()
    return assumed


def await_fork(listener: socket.socket) -> socket.socket:
    """Returns only in a copy, with the link to the process that asked for it."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then clears away the copies that end.
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        link, _ = listener.accept()
        if user_of(link) == os.geteuid() and os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return link
        link.close()
    os._exit(0)


def user_of(link: socket.socket) -> int:
    return int(struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


def take_over(link: socket.socket, assumed: dict[str, str]) -> None:
    """Become what the asking process would have been, or exit if the imports do not suit it."""
    _, streams, _, _ = socket.recv_fds(link, 1, 3)
    with link.makefile("rb") as request:
        arguments, variables, folder, most_files = json.loads(request.readline())
    if any(variables.get(name) != value for name, value in assumed.items()):
        os._exit(0)
    os.setsid()  # Ray ends a worker's whole process group.
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    resource.setrlimit(resource.RLIMIT_NOFILE, most_files)  # Ray raises it as it starts.
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = arguments
    sys.path.insert(0, str(Path(arguments[0]).parent))
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # or every copy would draw the same numbers
    link.sendall(b"!")
    _die_with(link)


def _die_with(link: socket.socket) -> None:
    """The system kills this process when the link's other end closes, whatever it is busy with."""
    fcntl.fcntl(link, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(link, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(link, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        link.recv(1)
        os._exit(0)  # It had closed already.
    link.detach()


if __name__ == "__main__":
    _, _descriptor, _path, *_modules = sys.argv
    sys.path[:] = _path.split(os.pathsep)
    _assumed = prepare(_modules)
    take_over(await_fork(socket.socket(fileno=int(_descriptor))), _assumed)
    runpy.run_path(sys.argv[0], run_name="__main__")

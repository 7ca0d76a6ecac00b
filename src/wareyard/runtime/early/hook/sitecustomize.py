"""Python runs this as it starts. In one of Ray's workers or agents, it hands the work to the template.

It runs without the package, so it imports nothing of wareyard or Ray.
"""

import importlib
import json
import os
import resource
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

_SCRIPTS = (
    "/ray/_private/workers/default_worker.py",
    "/ray/_private/runtime_env/agent/main.py",
    "/ray/dashboard/agent.py",
)


def _step_aside() -> None:
    """Leaves the search path as it was, for this process and for those that it starts."""
    here = str(Path(__file__).parent)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if others := [entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry != here]:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)


def _hand_over(name: str) -> None:
    """Returns only if no copy of the template took the work."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as link:
        link.connect(f"\0{name}")
        _, user, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user != os.geteuid():  # The environment holds Ray's token.
            return
        socket.send_fds(link, [b"?"], [0, 1, 2])
        request = [sys.argv, dict(os.environ), str(Path.cwd()), resource.getrlimit(resource.RLIMIT_NOFILE)]
        link.sendall(json.dumps(request).encode() + b"\n")
        if link.recv(1):
            try:
                link.recv(1)  # until the copy has ended
            finally:
                os._exit(0)


if __name__ == "sitecustomize":
    _step_aside()
    _name = os.environ.pop("WAREYARD_TEMPLATE", None)
    if _name and sys.argv[0].endswith(_SCRIPTS):
        _hand_over(_name)
    # The installation may have a module of this name too. Python expects the error if it has none.
    del sys.modules[__name__]
    importlib.import_module(__name__)

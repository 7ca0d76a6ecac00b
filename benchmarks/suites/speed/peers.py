"""Runs one side of a comparison in a fresh process, with all that keeps a peer from calling home."""

import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.suites.speed.processes import compiling
from wareyard.errors import InputError, RunError

SIDES = Path(__file__).with_name("sides")
_PEERS_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def measure(python: str, script: Path, *arguments: object) -> Any:
    """The JSON that the script writes to the file that is its first argument."""
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        raise InputError(f"No peer was started, since there is more than loopback here: {', '.join(others)}.")
    from wareyard.runtime.ray_backend.switches import OWN_RAY, QUIET, WORKER

    with tempfile.TemporaryDirectory(prefix="wy", dir="/tmp") as home:  # Ray's sockets need a short path.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # Ray then skips its metadata probe.
        environment = (
            compiling() | QUIET | OWN_RAY | WORKER | _PEERS_QUIET | {"HOME": home, "RAY_TMPDIR": home}
        )
        if python != sys.executable:
            environment.pop("PYTHONPATH", None)
        result = Path(home, "result.json")
        command = [python, script, result, *map(str, arguments)]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True)
        if ran.returncode or not result.exists():
            raise RunError(f"{script.name} failed:\n{ran.stderr[-3000:]}")
        return json.loads(result.read_bytes())

"""Ends one Ray's processes and removes its folder.

As a script, `reaper.py FOLDER` does so when its input closes, which the death of the driver brings about.
It then runs without the package, so this file imports nothing of wareyard or Ray.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress

import psutil

# Ray's processes inherit this variable, whose value is their folder. No other process has it.
MARK = "WAREYARD_RAY_FOLDER"
_PATIENCE_SECONDS = 5


def reap(folder: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    # One pass is not enough: a process may start another just before it is ended.
    while (processes := _marked(folder)) and time.monotonic() < deadline:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
    shutil.rmtree(folder, ignore_errors=True)


def _marked(folder: str) -> list[psutil.Process]:
    found = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.environ().get(MARK) == folder:
                found.append(process)
    return found


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A scheduler signals every process of a job.
    sys.stdin.buffer.read()
    reap(sys.argv[1])

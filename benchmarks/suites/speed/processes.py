"""Runs `wareyard` as a command, and measures its time, its memory and each of its processes."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from hashlib import sha256
from pathlib import Path
from typing import Any

import psutil

from wareyard.errors import RunError

CORES = 2
# A line of progress that begins so begins that stage.
_STAGES = {
    "Parties are training": "training",
    "Set-up messages": "admission",
    "Messages of": "queries",
    "Scoring": "scoring",
}
_TICK_SECONDS = 0.25
# Summing a large run's memory takes long enough to slow it.
_TICKS_A_CENSUS = 8


class _Watch(threading.Thread):
    """`seconds` is each process's processor time. `peak` is of the proportional set sizes together."""

    def __init__(self, pid: int) -> None:
        super().__init__()
        self._driver, self.ended = psutil.Process(pid), threading.Event()
        self.seconds: dict[int, float] = {}
        self.peak = 0

    def run(self) -> None:
        processes = [self._driver]
        for tick in itertools.count():
            if tick % _TICKS_A_CENSUS == 0:
                with contextlib.suppress(psutil.Error):
                    processes = [self._driver, *self._driver.children(recursive=True)]
                self.peak = max(self.peak, sum(map(self._memory, processes)))
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    self.seconds[process.pid] = sum(process.cpu_times()[:2])
            if self.ended.wait(_TICK_SECONDS):
                return

    @staticmethod
    def _memory(process: psutil.Process) -> int:
        with contextlib.suppress(psutil.Error, OSError):
            return process.memory_full_info().pss
        return 0


def seconds(*arguments: object) -> float:
    """By the clock, of the command just as a user runs it."""
    start = time.perf_counter()
    with _started(["-m", "wareyard", *arguments], CORES) as running:
        said = running.communicate()[1]
    if running.returncode:
        raise RunError(f"wareyard {arguments[0]} failed:\n{said[-3000:]}")
    return time.perf_counter() - start


def watched_run(
    *arguments: object, cores: int = CORES, kill_at: tuple[str, float] | None = None
) -> dict[str, Any]:
    """`stages` has seconds by the clock, and `busiest` the processor time of each role's busiest process.

    `kill_at` is a stage that the run announces, and the seconds after its beginning.
    """
    last_stage, delay = kill_at or (None, 0)
    with tempfile.NamedTemporaryFile() as roles:
        start, said = time.perf_counter(), []
        begun = {"start": start}
        with _started(
            [Path(__file__).with_name("roles.py"), roles.name, "run", *arguments], cores
        ) as running:
            (watch := _Watch(running.pid)).start()
            killer = threading.Timer(delay, running.kill)
            try:
                for line in running.stderr:
                    said.append(line)
                    for stage in (name for words, name in _STAGES.items() if line.startswith(words)):
                        if stage == last_stage and stage not in begun:
                            killer.start()
                        begun.setdefault(stage, time.perf_counter())
            finally:
                killer.cancel()
                watch.ended.set()
            _, status, usage = os.wait4(running.pid, 0)
            running.returncode, end = os.waitstatus_to_exitcode(status), time.perf_counter()
        watch.join()
        known = [*map(json.loads, roles), (running.pid, "driver")]
    if running.returncode != (-signal.SIGKILL if kill_at else 0):
        raise RunError(
            f"The run ended with status {running.returncode} after {end - start:.0f} s, "
            f"at {watch.peak / 2**30:.1f} GiB:\n{''.join(said[-9:])}"
        )
    busiest: dict[str, float] = {}
    for pid, role in known:
        busiest[role] = max(busiest.get(role, 0), watch.seconds.get(pid, 0))
    lengths = (later - earlier for earlier, later in itertools.pairwise([*begun.values(), end]))
    return {
        "seconds": end - start,
        # Samples can miss a short peak, which the kernel's record for the largest process does not.
        "gib": max(watch.peak, usage.ru_maxrss * 2**10) / 2**30,
        "stages": dict(zip(begun, lengths, strict=True)),
        "busiest": busiest,
    }


def summary_hash(out: Path) -> str:
    """Of a run's whole summary, which includes its digest."""
    return sha256(json.dumps(json.loads((out / "summary.json").read_bytes())).encode()).hexdigest()[:16]


def compiling() -> dict[str, str]:
    """This environment, but one in which Python keeps what it compiles, as it does for users."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def _started(arguments: list[object], cores: int) -> subprocess.Popen:
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    return subprocess.Popen(
        ["taskset", "--cpu-list", allowed, sys.executable, "-P", *map(str, arguments)],
        env=compiling(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )

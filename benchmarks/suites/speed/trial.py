"""Runs of one scenario that are killed at random points, each compared with a calm run."""

import io
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from random import Random

from benchmarks.suites.speed.assassin import Assassin
from benchmarks.suites.speed.cluster import TESTS, nodes
from benchmarks.suites.speed.processes import compiling, summary_hash
from wareyard.cli.main import main as wareyard
from wareyard.errors import RunError
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.verify import verify

ACTORS, DRIVERS = ("host", "market", "shard"), ("driver", "checkpoint")
ACTOR_KILLS_A_RUN, DRIVER_KILLS_A_RUN = 4, 5  # of each kind


class Trial:
    """`wanted` has the kills of each victim. Of the `runs` with kills, `same` end as the calm one."""

    def __init__(self, arguments: Sequence[str], wanted: Mapping[str, int], folder: Path) -> None:
        self._wanted, self._rng, self._out = Counter(wanted), Random(0), folder / "run"
        self._arguments = ["run", *arguments, "--out", str(self._out), "--resume"]
        self.kills, self.runs, self.same = Counter[str](), 0, 0
        started = time.monotonic()
        self._calm = self._run_watched({})
        self._seconds, self._expected = time.monotonic() - started, self._result()

    def kill_actors(self) -> None:
        steps = range(1, self._calm.steps + 1)
        while left := self._left(ACTORS, ACTOR_KILLS_A_RUN):
            moments = {victim: self._rng.sample(steps, count) for victim, count in left.items()}
            self._judge(self._run_watched(moments).kills)

    def kill_drivers(self) -> None:
        """A resumed run has less to do, so the later kills of a run come sooner."""
        while left := self._left(DRIVERS, DRIVER_KILLS_A_RUN):
            kills, planned = Counter[str](), list(Counter(left).elements())
            self._rng.shuffle(planned)
            for victim in planned:
                share = self._rng.random() / (1 + kills.total()) ** 0.5
                if victim == "driver":
                    run, moment = _start(self._command()), share * self._seconds
                else:
                    write = 1 + int(share * self._calm.writes / 2)
                    run, moment = (
                        _start(self._command(TESTS / "support/faults.py", write, self._rng.random())),
                        None,
                    )
                _finish(run, moment)
                if not run.returncode:
                    break
                kills[victim] += 1
            else:
                _finish(_start(self._command()))
            self._judge(kills)

    def kill_nodes(self) -> None:
        """One of three, and never the head."""
        while self._left(["node"], 1):
            with nodes(3) as cluster:
                run = _start(
                    cluster.driver(*self._command(), "--address", cluster.address), cluster.environment
                )
                while run.poll() is None and not (self._out / "trace").exists():
                    time.sleep(0.01)
                time.sleep(self._rng.uniform(0, self._seconds))
                cluster.kill(self._rng.choice([1, 2]))
                said = _finish(run)
            self._judge(Counter(node=int("Rebuilding" in said)))

    def _left(self, victims: Collection[str], most: int) -> dict[str, int]:
        left = self._wanted - self.kills
        return {victim: min(count, most) for victim, count in left.items() if victim in victims}

    def _run_watched(self, moments: Mapping[str, Collection[int]]) -> Assassin:
        with (
            Assassin(self._rng, moments).watching() as assassin,
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()) as said,
        ):
            status = wareyard(self._arguments)
        if status == 128 + signal.SIGINT:
            raise KeyboardInterrupt
        if status:
            raise RunError(f"A run failed:\n{said.getvalue()[-3000:]}")
        return assassin

    def _command(self, *script: object) -> list[str]:
        return [sys.executable, *map(str, script or ("-m", "wareyard")), *self._arguments]

    def _result(self) -> tuple[object, str]:
        """The digest, worked out afresh from a trace that verifies, and the summary. The run is removed."""
        result = verify(Trace(self._out)).digest, summary_hash(self._out)
        shutil.rmtree(self._out)
        return result

    def _judge(self, kills: Counter[str]) -> None:
        same = self._result() == self._expected
        if kills.total() or not same:
            self.kills += kills
            self.runs += 1
            self.same += same


def _start(command: Sequence[str], environment: Mapping[str, str] | None = None) -> subprocess.Popen:
    return subprocess.Popen(
        command, env=environment or compiling(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def _finish(run: subprocess.Popen, kill_after: float | None = None) -> str:
    """Returns what it wrote to its standard error."""
    try:
        said = run.communicate(timeout=kill_after)[1]
    except subprocess.TimeoutExpired:
        run.kill()
        said = run.communicate()[1]
    if run.returncode not in (0, -signal.SIGKILL):
        raise RunError(f"A run failed:\n{said[-3000:]}")
    return said

"""Kills hosts, the market, the driver and a node at random points, and compares digests with a calm run's.

    sudo unshare --net sh -c 'ip link set lo up && exec "$@"' - python benchmarks/kills.py flights

Every kill is a SIGKILL. Killing a node needs root and iproute2, and `--nodes 0` leaves that out.
"""

import argparse
import io
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import count
from pathlib import Path
from unittest import mock

import psutil

import wareyard
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.verify import verify
from wareyard.runtime.backend import open_backend
from wareyard.runtime.ray_backend.actors import RayBackend

TESTS = Path(__file__).resolve().parents[1] / "tests"
ACTORS = ("host", "market")
# A host's fourth death in a row would rightly end the run.
ACTOR_KILLS_A_RUN, DRIVER_KILLS_A_RUN = 3, 4


class Assassin:
    """Watches a run's calls. At the chosen ones, the actor is made to die within the next moments."""

    def __init__(self, rng, moments):
        self._rng, self._moments, self._victims, self._doomed = rng, moments, {}, set()
        self.calls, self.kills = Counter(), Counter()

    @contextmanager
    def watching(self):
        call, stop, start, stopped = RayBackend.call, RayBackend.stop, RayBackend.start, []

        def watch(backend, worker, method, *arguments):
            if method == "admit":
                self._victims[worker] = "market" if arguments[0][0].home.role == "market" else "host"
            if (victim := self._victims.get(worker)) and method != "replay":
                self.calls[victim] += 1
                if self.calls[victim] in self._moments.get(victim, ()):
                    self._doomed.add(worker)
                    worker.__ray_call__.remote(doom(self._rng.expovariate(50)))
            return call(backend, worker, method, *arguments)

        def note(backend, worker):
            stopped.append(worker)
            stop(backend, worker)

        def replace(backend, make):
            # Only a death that the run noticed, and had to mend, counts as a kill.
            if stopped and stopped[-1] in self._doomed:
                self.kills[self._victims[stopped[-1]]] += 1
            return start(backend, make)

        with mock.patch.multiple(RayBackend, call=watch, stop=note, start=replace):
            yield self


def doom(delay):
    return lambda _: threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()


class Trial:
    def __init__(self, options, folder):
        self._options, self._rng = options, random.Random(options.seed)
        self._folders = (folder / str(number) for number in count())
        self._environment = os.environ | {"TMPDIR": str(folder)}  # A killed driver leaves Ray's files behind.
        out, started = next(self._folders), time.monotonic()
        subprocess.run(self._command(out), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.seconds = time.monotonic() - started
        self.expected = self._result(out)
        self._trace_bytes = (out / "trace/records").stat().st_size
        self.kills, self.runs, self.same = Counter(), Counter(), Counter()

    def kill_actors(self, wanted):
        with redirect_stdout(io.StringIO()), open_backend("ray"):  # Ray prints a paragraph for each death.
            calls = self._run_watched({}).calls
            while left := {v: n for v in ACTORS if calls[v] and (n := wanted[v] - self.kills[v]) > 0}:
                self._run_watched(
                    {
                        victim: self._rng.sample(range(1, calls[victim] + 1), min(n, ACTOR_KILLS_A_RUN))
                        for victim, n in left.items()
                    }
                )

    def kill_drivers(self, wanted):
        while left := wanted - self.kills["driver"]:
            out = next(self._folders)
            moments = sorted(self._rng.uniform(0, self.seconds) for _ in range(min(left, DRIVER_KILLS_A_RUN)))
            kills = sum(self._run_until(out, moment) for moment in [*moments, None])
            self._judge(out, {"driver": kills})

    def kill_node(self):
        sys.path.append(str(TESTS))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
        from support.cluster import two_nodes

        out, size = next(self._folders), self._rng.uniform(0.05, 0.8) * self._trace_bytes
        with two_nodes() as cluster:
            command = cluster.on(0, *self._command(out), "--address", cluster.address)
            with self._started(command, cluster.environment) as run:
                records = out / "trace/records"
                while run.poll() is None and not (records.exists() and records.stat().st_size >= size):
                    time.sleep(0.01)
                cluster.kill(1)
                said = self._finish(run, None)
        self._judge(out, {"node": int("Rebuilding" in said)})

    def _run_watched(self, moments):
        out, options = next(self._folders), self._options
        with Assassin(self._rng, moments).watching() as assassin:
            wareyard.run(options.scenario, out=out, data=options.data, progress=False)
        self._judge(out, assassin.kills)
        return assassin

    def _run_until(self, out, moment):
        """Whether the driver was still there to be killed."""
        with self._started([*self._command(out), "--resume"], self._environment) as run:
            try:
                self._finish(run, moment)
                return False
            except subprocess.TimeoutExpired:
                run.send_signal(signal.SIGSTOP)
                orphans = psutil.Process(run.pid).children(recursive=True)
                run.kill()
                for orphan in orphans:  # They would linger for a minute, and slow the next run.
                    with suppress(psutil.Error):
                        orphan.kill()
                return True

    def _command(self, out):
        data = ["--data", self._options.data] if self._options.data else []
        return [sys.executable, "-m", "wareyard", "run", self._options.scenario, "--out", out, *data]

    @staticmethod
    def _started(command, environment):
        return subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    @staticmethod
    def _finish(run, seconds):
        said = run.communicate(timeout=seconds)[1]
        if run.returncode:
            sys.exit(f"A run failed:\n{said}")
        return said

    @staticmethod
    def _result(out):
        """The digest, worked out afresh from a trace that verifies, and the whole summary."""
        return verify(Trace(out)).digest, json.loads((out / "summary.json").read_bytes())

    def _judge(self, out, kills):
        same = self._result(out) == self.expected
        print(f"{dict(kills)}: {'the same' if same else 'DIFFERENT'}", file=sys.stderr, flush=True)
        for victim, number in (+Counter(kills) or {"nothing": 0}).items():
            self.kills[victim] += number
            self.runs[victim] += 1
            self.same[victim] += same


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenario", nargs="?", default="flights", help="a market's file, or a bundled name")
    parser.add_argument("--data")
    parser.add_argument("--kills", type=int, default=50, help="divided among hosts, market and driver")
    parser.add_argument("--nodes", type=int, default=1, help="runs in which a node is killed")
    parser.add_argument("--seed", type=int, default=0, help="of the points")
    options, started = parser.parse_args(), time.monotonic()
    wanted = Counter((*ACTORS, "driver")[number % 3] for number in range(options.kills))
    with tempfile.TemporaryDirectory(prefix="wy", dir="/tmp") as folder:
        trial = Trial(options, Path(folder))
        trial.kill_actors(wanted)
        trial.kill_drivers(wanted["driver"])
        for _ in range(options.nodes):
            trial.kill_node()
    print(f"A calm run of {options.scenario} took {trial.seconds:.0f} s. Digest: {trial.expected[0][:16]}.\n")
    print("| Killed | Kills | Runs | Runs that end in the same digest and summary |\n|---|---|---|---|")
    for victim, kills in trial.kills.items():
        print(f"| {victim} | {kills} | {trial.runs[victim]} | {trial.same[victim]} |")
    print(f"\nAll of it took {(time.monotonic() - started) / 60:.1f} min.")
    sys.exit(trial.same != trial.runs)


if __name__ == "__main__":
    main()

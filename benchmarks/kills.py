"""Kills parts of a run at random points, and compares its digest and summary with those of a calm run.

    sudo unshare --net sh -c 'ip link set lo up && exec "$@"' - \\
        python benchmarks/kills.py kills.jsonl --host 10 --market 5 --driver 5 -- flights

Every kill is a SIGKILL. Shards need `--set market.shards=N` among the run's arguments, and a node needs root
and iproute2. Each run is added to the log as it ends, and the same command goes on from there. Without
arguments for a run, it prints the log's totals.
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
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import chain, count
from pathlib import Path
from unittest import mock

from wareyard.cli.main import main as wareyard
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.verify import verify
from wareyard.runtime.checkpoints import _LaneFile
from wareyard.runtime.hosts import Hosts

TESTS = Path(__file__).resolve().parents[1] / "tests"
ACTORS, DRIVERS = ("host", "market", "shard"), ("driver", "checkpoint")
VICTIMS = (*ACTORS, *DRIVERS, "node")
ACTOR_KILLS_A_RUN, DRIVER_KILLS_A_RUN = 4, 5  # of each kind


class Assassin:
    """Counts a run's steps. At each of the `moments`, one of that kind of actor is made to die very soon."""

    def __init__(self, rng, moments):
        self._rng, self._moments, self._doomed = rng, moments, {}
        self.steps, self.writes, self.kills = 0, 0, Counter()

    @contextmanager
    def watching(self):
        wait, rebuild, write = Hosts.wait, Hosts._rebuild, _LaneFile.write

        def watch(hosts):
            self.steps += 1
            for victim in (victim for victim, steps in self._moments.items() if self.steps in steps):
                worker = self._rng.choice(list(self._actors(hosts, victim)))
                self._doomed[worker] = victim
                worker.__ray_call__.remote(doom(self._rng.expovariate(50)))
            wait(hosts)

        def note(hosts, slot, death):
            # Only a death that the run noticed, and had to mend, counts as a kill.
            workers = slot.worker, *chain(*slot.crews.values())
            self.kills.update(self._doomed.pop(each) for each in workers if each in self._doomed)
            rebuild(hosts, slot, death)

        def tally(*call):
            self.writes += 1
            write(*call)

        with (
            mock.patch.multiple(Hosts, wait=watch, _rebuild=note),
            mock.patch.object(_LaneFile, "write", tally),
        ):
            yield self

    @staticmethod
    def _actors(hosts, victim):
        for slot in hosts._slots:
            if victim == "shard":
                yield from chain(*slot.crews.values())
            elif (hosts._guests[slot.parties[0]].home.role == "market") == (victim == "market"):
                yield slot.worker


def doom(delay):
    return lambda _: threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()


class Trial:
    def __init__(self, options, folder):
        self._options, self._name = options, " ".join(options.arguments)
        self.kills = Counter()
        for run in (run for run in read(options.log) if run["run"] == self._name):
            self.kills.update(run["kills"])
        self._rng = random.Random(f"{options.seed} {self.kills.total()}")
        self._folders = (folder / str(number) for number in count())
        out, started = next(self._folders), time.monotonic()
        self._finish(self._start(self._command(out)))
        self._seconds, self._expected = time.monotonic() - started, self._result(out)
        self._writes = 0

    def left(self, victims, most):
        wanted = {victim: getattr(self._options, victim) - self.kills[victim] for victim in victims}
        return {victim: min(number, most) for victim, number in wanted.items() if number > 0}

    def kill_actors(self):
        """Ray prints a paragraph for each death."""
        with redirect_stdout(io.StringIO()):
            calm = self._run_watched({})
            self._writes, steps = calm.writes, range(1, calm.steps + 1)
            while left := self.left(ACTORS, ACTOR_KILLS_A_RUN):
                self._run_watched({victim: self._rng.sample(steps, n) for victim, n in left.items()})

    def kill_drivers(self):
        """A resumed run has less to do, so the later kills of a run come sooner."""
        while left := self.left(DRIVERS, DRIVER_KILLS_A_RUN):
            out, kills, planned = next(self._folders), Counter(), list(Counter(left).elements())
            self._rng.shuffle(planned)
            for victim in planned:
                share = self._rng.random() / (1 + kills.total()) ** 0.5
                if victim == "driver":
                    run, moment = self._start(self._command(out)), share * self._seconds
                else:
                    torn = TESTS / "support/faults.py", 1 + int(share * self._writes / 2), self._rng.random()
                    run, moment = self._start(self._command(out, *torn)), None
                if not self._finish(run, moment):
                    break
                kills[victim] += 1
            else:
                self._finish(self._start(self._command(out)))
            self._judge(out, kills)

    def kill_nodes(self):
        sys.path.append(str(TESTS))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
        from support.cluster import nodes

        while self.left(["node"], 1):
            with nodes(3) as cluster:
                out = next(self._folders)
                command = cluster.driver(*self._command(out), "--address", cluster.address)
                run = self._start(command, cluster.environment)
                while run.poll() is None and not (out / "trace").exists():
                    time.sleep(0.01)
                time.sleep(self._rng.uniform(0, self._seconds))
                cluster.kill(self._rng.choice([1, 2]))
                self._finish(run)
            self._judge(out, Counter(node=int("Rebuilding" in self._said)))

    def _run_watched(self, moments):
        out = next(self._folders)
        with Assassin(self._rng, moments).watching() as assassin, redirect_stderr(io.StringIO()) as said:
            status = wareyard(["run", *self._options.arguments, "--out", str(out)])
        if status:
            sys.exit(f"A run failed:\n{said.getvalue()}")
        self._judge(out, assassin.kills)
        return assassin

    def _command(self, out, *script):
        start = script or ("-m", "wareyard")
        return [
            sys.executable,
            *map(str, start),
            "run",
            *self._options.arguments,
            "--out",
            str(out),
            "--resume",
        ]

    @staticmethod
    def _start(command, environment=None):
        return subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def _finish(self, run, kill_after=None):
        """Whether it was killed."""
        try:
            self._said = run.communicate(timeout=kill_after)[1]
        except subprocess.TimeoutExpired:
            run.kill()
            self._said = run.communicate()[1]
        if run.returncode not in (0, -signal.SIGKILL):
            sys.exit(f"A run failed:\n{self._said}")
        return bool(run.returncode)

    @staticmethod
    def _result(out):
        """The digest, worked out afresh from a trace that verifies, and the whole summary."""
        return verify(Trace(out)).digest, json.loads((out / "summary.json").read_bytes())

    def _judge(self, out, kills):
        line = json.dumps({"run": self._name, "kills": +kills, "same": self._result(out) == self._expected})
        print(line, file=sys.stderr, flush=True)
        with self._options.log.open("a") as log:
            print(line, file=log)
        self.kills.update(kills)


def read(log):
    return list(map(json.loads, log.read_text().splitlines())) if log.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    for victim in VICTIMS:
        parser.add_argument(f"--{victim}", type=int, default=0, metavar="KILLS")
    parser.add_argument("--seed", type=int, default=0, help="of the points")
    ours, arguments = (sys.argv[1:], []) if "--" not in sys.argv else split(sys.argv[1:], "--")
    options = parser.parse_args(ours, argparse.Namespace(arguments=arguments))
    if arguments:
        with tempfile.TemporaryDirectory(prefix="wy", dir="/tmp") as folder:
            trial = Trial(options, Path(folder))
            trial.kill_actors()
            trial.kill_drivers()
            trial.kill_nodes()
    runs = read(options.log)
    print("| Run |", " | ".join(map(str.title, VICTIMS)), "| Runs | With the same digest and summary |")
    print("|---" * (3 + len(VICTIMS)) + "|")
    for name in dict.fromkeys(run["run"] for run in runs):
        own = [run for run in runs if run["run"] == name and run["kills"]]
        kills = (sum(run["kills"].get(victim, 0) for run in own) for victim in VICTIMS)
        print("|", " | ".join(map(str, [name, *kills, len(own), sum(run["same"] for run in own)])), "|")
    sys.exit(not all(run["same"] for run in runs))


def split(words, mark):
    return words[: words.index(mark)], words[words.index(mark) + 1 :]


if __name__ == "__main__":
    main()

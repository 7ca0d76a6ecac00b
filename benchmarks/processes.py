"""Runs `wareyard` as a command, and measures each of its processes in each stage. It needs Linux.

As a script, it is that command: `processes.py ROLES ARGUMENT...` also writes each actor's role to ROLES.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import psutil

# A line of progress that begins so begins that stage.
STAGES = {
    "Parties are training": "training",
    "Set-up messages": "admission",
    "Messages of": "queries",
    "Scoring": "scoring",
}


class Watch(threading.Thread):
    """`seconds` is processor time, by stage and process. `peak` is of the proportional set sizes together."""

    def __init__(self, pid):
        super().__init__()
        self.driver, self.stage, self.peak = psutil.Process(pid), "start", 0
        self.seconds, self._seen = defaultdict(Counter), Counter()
        self._processes, self._lock = [self.driver], threading.Lock()

    def run(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            for tick in range(sys.maxsize):
                if self.driver.status() == psutil.STATUS_ZOMBIE:
                    return
                if tick % 4 == 0:
                    self._processes = [self.driver, *self.driver.children(True)]
                if tick % 12 == 0:
                    self.peak = max(self.peak, sum(map(self._memory, self._processes)))
                self.sample()
                time.sleep(0.25)

    def sample(self):
        with self._lock:
            for process in self._processes:
                with contextlib.suppress(psutil.Error):
                    now = sum(process.cpu_times()[:2])
                    self.seconds[self.stage][process.pid] += now - self._seen[process.pid]
                    self._seen[process.pid] = now

    @staticmethod
    def _memory(process):
        with contextlib.suppress(psutil.Error, OSError):
            return process.memory_full_info().pss
        return 0


def measure(arguments, cores, release=None, kill_after=None):
    """`release` is another checkout to run instead. The driver is killed after `kill_after` seconds."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.NamedTemporaryFile() as roles:
        command = [sys.executable, __file__, roles.name]
        if release:
            command, environment["PYTHONPATH"] = [sys.executable, "-m", "wareyard"], str(Path(release, "src"))
        allowed, start, said = sorted(os.sched_getaffinity(0))[:cores], time.perf_counter(), []
        with subprocess.Popen(
            [*command, *map(str, arguments)],
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        ) as running:
            (watch := Watch(running.pid)).start()
            if kill_after:
                threading.Timer(kill_after, running.kill).start()
            for line in running.stderr:
                said.append(line)
                stage = next((name for words, name in STAGES.items() if line.startswith(words)), watch.stage)
                if stage != watch.stage:
                    watch.sample()
                    watch.stage = stage
                    print(f"{time.perf_counter() - start:6.0f} s  {stage}", file=sys.stderr, flush=True)
        seconds = time.perf_counter() - start
        watch.join()
        known = dict(map(json.loads, Path(roles.name).read_text().splitlines())) | {running.pid: "driver"}
    if running.returncode and not kill_after:
        sys.exit(
            f"The run failed after {seconds:.0f} s, at {watch.peak / 2**30:.1f} GiB:\n{''.join(said[-9:])}"
        )
    stages = {
        stage: [[pid, known.get(pid, "other"), round(spent, 2)] for pid, spent in by_process.items()]
        for stage, by_process in watch.seconds.items()
    }
    return {"seconds": seconds, "bytes": watch.peak, "stages": stages}


def by_role(measured, stages=None):
    """Each role's processes' seconds. Ray's own processes and its tasks are the `other` ones."""
    totals = defaultdict(Counter)
    for stage in stages or measured["stages"]:
        for pid, role, spent in measured["stages"].get(stage, ()):
            totals[role][pid] += spent
    return {role: list(each.values()) for role, each in totals.items()}


def _run_and_name_actors(roles, arguments):
    from wareyard.cli.main import main
    from wareyard.runtime.hosts import Hosts

    start = Hosts.start

    def start_and_name(hosts):
        import ray

        start(hosts)
        workers = [(slot.worker, hosts._guests[slot.parties[0]].home.role) for slot in hosts._slots]
        workers += [(each, "shard") for slot in hosts._slots for crew in slot.crews.values() for each in crew]
        pids = ray.get([worker.__ray_call__.remote(lambda _: os.getpid()) for worker, _ in workers])
        lines = (json.dumps([pid, role]) for pid, (_, role) in zip(pids, workers, strict=True))
        Path(roles).write_text("\n".join(lines))

    Hosts.start, sys.argv[1:] = start_and_name, arguments
    return main()


if __name__ == "__main__":
    sys.exit(_run_and_name_actors(sys.argv[1], sys.argv[2:]))

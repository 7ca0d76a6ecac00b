"""Whole runs of market-10k on Ray: time, memory and each process's share. Use an idle Linux machine.

    python benchmarks/scale.py FOLDER --learnwares 1000 10000 --workers 1 2

Each run has as many cores as workers, and stays in FOLDER for scale_index.py. Memory is the peak, sampled
twice a second, of the proportional set sizes of the command and all that it starts.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

LEARNWARES_A_PART = 3.125


class Watch(threading.Thread):
    def __init__(self, pid):
        super().__init__()
        self.driver, self.peak, self.seconds, self.market = psutil.Process(pid), 0, {}, None

    def run(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            while self.driver.status() != psutil.STATUS_ZOMBIE:
                self.peak = max(self.peak, sum(map(self.sample, [self.driver, *self.driver.children(True)])))
                time.sleep(0.5)

    def sample(self, process):
        """Only the market's actor loads kmedoids."""
        try:
            self.seconds[process.pid] = sum(process.cpu_times()[:2])
            if not self.market and "kmedoids" in Path(f"/proc/{process.pid}/maps").read_text():
                self.market = process.pid
            return process.memory_full_info().pss
        except (psutil.Error, OSError):
            return 0


def measure(out, learnwares, workers):
    parts = round(learnwares / LEARNWARES_A_PART)
    command = [sys.executable, "-m", "wareyard", "run", "market-10k", "--out", out, "--workers", str(workers)]
    command += ["--set", f"data.generated.parts={parts}", "--set", f"data.users.count={min(parts, 1000)}"]
    cores, start, stage = sorted(os.sched_getaffinity(0))[:workers], time.perf_counter(), None
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as running:
        (watch := Watch(running.pid)).start()
        for line in running.stderr:
            if stage != (stage := line.partition(":")[0].strip()):
                peak = watch.peak / 2**30
                print(
                    f"{time.perf_counter() - start:6.0f} s {peak:5.1f} GiB  {line}", end="", file=sys.stderr
                )
    seconds = time.perf_counter() - start
    watch.join()
    if running.returncode:
        sys.exit(f"The run failed after {seconds:.0f} s, at {watch.peak / 2**30:.1f} GiB.")
    summary, total = json.loads((out / "summary.json").read_bytes()), sum(watch.seconds.values())
    shares = (f"{watch.seconds.get(pid, 0) / total:.0%}" for pid in (watch.market, running.pid))
    cells = (
        f"{summary['learnwares']:,}",
        workers,
        f"{seconds:.0f}",
        f"{watch.peak / 2**30:.1f}",
        f"{total:.0f}",
    )
    print("|", " | ".join(map(str, [*cells, *shares, summary["digest"][:8]])), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--learnwares", type=int, nargs="+", default=[10_000])
    parser.add_argument("--workers", type=int, nargs="+", default=[2])
    options = parser.parse_args()
    print("| Learnwares | Workers | Seconds | GiB | CPU seconds | Market's share | Driver's share | Digest |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    for learnwares in options.learnwares:
        for workers in options.workers:
            measure(options.folder / f"{learnwares}-{workers}", learnwares, workers)


if __name__ == "__main__":
    main()

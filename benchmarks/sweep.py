"""Times one run of `flights` and a 20-cell sweep of its protocol settings, as commands, and prints the ratio.

python benchmarks/sweep.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

VARY = [
    "budget.query.bytes=2000,5000,20000,50000,null",
    "network.preset=broadband,mobile",
    "market.compress=false,true",
]
REPEATS = 3  # of the single run, whose quickest counts


def seconds(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "wareyard", *arguments, "--out", Path(folder, "out")]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def main():
    one = min(seconds("run", "flights") for _ in range(REPEATS))
    twenty = seconds("sweep", "flights", *(f"--vary={each}" for each in VARY))
    print(f"one run {one:.1f} s, 20 cells {twenty:.1f} s, ratio {twenty / one:.2f}")


if __name__ == "__main__":
    main()

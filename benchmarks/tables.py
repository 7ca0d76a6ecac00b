"""Time and peak memory of `wareyard run` on generated CSV files, at two sizes a factor of ten apart.

    python benchmarks/tables.py [--backend local]

Run it on an idle Linux machine. It exits 1 if the larger run passes 4 GiB, or takes over 12 times as long.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from wareyard.base import stream

NUMBERS, CATEGORIES, SITES = 20, 5, 20
MOST_MIB, MOST_RATIO = 4096, 12
SAMPLE_SECONDS = 0.25


def write_scenario(folder: Path, rows: int) -> Path:
    rng = stream(0, "tables")
    site = rng.integers(SITES, size=rows)
    numbers = rng.normal(size=(NUMBERS, rows)) + rng.normal(size=(NUMBERS, SITES))[:, site]
    columns = {f"x{i}": column.round(6) for i, column in enumerate(numbers)}
    columns |= {f"c{i}": rng.choice(list("abcdefgh"), rows) for i in range(CATEGORIES)}
    columns |= {"site": site, "y": numbers[0] * numbers[1] + numbers[2] > 0}
    pyarrow.csv.write_csv(pa.table(columns), folder / f"{rows}.csv")
    scenario = folder / f"{rows}.toml"
    scenario.write_text(f'kind = "market"\n[data]\npath = "{rows}.csv"\ntarget = "y"\nparty = "site"\n')
    return scenario


def tree_kib(pid: int) -> int:
    """The memory of a process and all that it started. Pages that they share count once."""
    total = 0
    with suppress(OSError, IndexError):  # it may end at any moment
        total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(tree_kib(int(child)) for child in children.read_text().split())
    return total


def measure(scenario: Path, backend: str) -> tuple[float, int]:
    """Seconds by the clock, and MiB at the peak."""
    command = [sys.executable, "-m", "wareyard", "run", scenario.name, "--backend", backend]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, cwd=scenario.parent, stdout=subprocess.DEVNULL) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, tree_kib(process.pid))
            time.sleep(SAMPLE_SECONDS)
    if ended[1]:
        sys.exit(f"The run of {scenario.name} failed.")
    # Samples can miss a short peak, which the kernel's record for the largest process does not.
    return time.perf_counter() - start, max(peak, ended[2].ru_maxrss) >> 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", help="keep the tables and the runs here")
    parser.add_argument("--backend", choices=["ray", "local"], default="ray")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the larger table")
    args = parser.parse_args()
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for rows in (args.rows // 10, args.rows):
            # In another process, since a child's peak starts from its parent's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                scenario = pool.submit(write_scenario, folder, rows).result()
            figures[rows] = measure(scenario, args.backend)
    print("| Rows | Time | Peak memory |\n|---|---|---|")
    for rows, (seconds, peak) in figures.items():
        print(f"| {rows:,} | {seconds:.1f} s | {peak:,} MiB |")
    (short, _), (long, peak) = figures.values()
    print(f"Ten times the rows took {long / short:.1f} times as long.")
    return int(peak > MOST_MIB or long > MOST_RATIO * short)


if __name__ == "__main__":
    sys.exit(main())

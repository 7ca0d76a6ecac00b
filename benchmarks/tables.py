"""CPU time and peak memory of loading a generated CSV file, at two sizes a factor of ten apart.

    python benchmarks/tables.py FOLDER

FOLDER receives the tables and a scenario for each, which `wareyard run` can then be timed on.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from wareyard.base import stream
from wareyard.scenarios.loading import make_plan

SIZES = (100_000, 1_000_000)
NUMBERS, CATEGORIES, SITES = 20, 5, 20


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


def measure(scenario: Path) -> str:
    plan, start = make_plan(scenario), time.process_time()
    data = plan.load_data()
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return f"{data.rows_used:>9,} rows: {seconds:.1f} s of CPU, {peak:,} MiB at the peak"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    # A fresh process for each step, so that each peak is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for rows in SIZES:
            scenario = pool.submit(write_scenario, folder, rows).result()
            print(pool.submit(measure, scenario).result(), flush=True)


if __name__ == "__main__":
    main()

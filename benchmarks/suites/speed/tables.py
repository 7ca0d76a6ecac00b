"""Time and peak memory of `wareyard run` on generated CSV files, at two sizes a factor of ten apart."""

from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.speed.processes import watched_run
from wareyard.base import stream

NUMBERS, CATEGORIES, SITES = 20, 5, 20
FEWER, MORE = 100_000, 1_000_000


def write_scenario(folder: Path, rows: int) -> Path:
    import pyarrow as pa
    import pyarrow.csv

    rng = stream(0, "tables")
    site = rng.integers(SITES, size=rows)
    numbers = rng.normal(size=(NUMBERS, rows)) + rng.normal(size=(NUMBERS, SITES))[:, site]
    columns = {f"x{i}": column.round(6) for i, column in enumerate(numbers)}
    columns |= {f"c{i}": rng.choice(list("abcdefgh"), rows) for i in range(CATEGORIES)}
    columns |= {"site": site, "y": numbers[0] * numbers[1] + numbers[2] > 0}
    pyarrow.csv.write_csv(pa.table(columns), folder / "table.csv")
    scenario = folder / "table.toml"
    scenario.write_text('kind = "market"\n[data]\npath = "table.csv"\ntarget = "y"\nparty = "site"\n')
    return scenario


def run_on(setup: Setup, rows: int) -> dict[str, Any]:
    # In another process, since the kernel's record of a child's peak starts from its parent's.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        scenario = pool.submit(write_scenario, setup.scratch, rows).result()
    run = watched_run(scenario, "--out", setup.scratch / "run")
    return {"seconds": run["seconds"], "gib": run["gib"]}


def sentence(values: Mapping[str, Any]) -> str:
    small, large = values[f"long-tables/{FEWER}"], values[f"long-tables/{MORE}"]
    return (
        f"{MORE:,} rows and {NUMBERS + CATEGORIES + 2} columns takes {large['seconds']:.0f} s and "
        f"{large['gib']:.1f} GiB, and one of {FEWER:,} rows {small['seconds']:.0f} s"
    )


SUITE = Suite(
    [
        Case(f"long-tables/{rows}", run_on, (rows,), seconds, timed=True)
        for rows, seconds in ((FEWER, 22), (MORE, 70))
    ],
    {"long-tables": sentence},
)

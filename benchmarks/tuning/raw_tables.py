"""Runs the smallest scenario, and the one that `wareyard init` drafts, on each publisher's own table.

    python -m benchmarks.tuning.raw_tables DATA [--only NAME]...

DATA holds the files that docs/data.md lists. It exits 1 if any run fails.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from wareyard.scenarios.data.io.locate import locate

TABLES = {
    "bank-full.csv": 'target = "y"\nparty = ["job", "month"]',
    "bank-additional-full.csv": 'target = "y"\nparty = ["job", "month"]',
    "secondary_data_generated.csv": 'target = "class"\nparty = ["cap-shape", "cap-color"]',
    "1987_data.csv": 'target = "class"\nparty = ["habitat"]',
    "primary_data_edited.csv": 'target = "class"\nparty = ["family"]\nmin_rows = 20',  # of 173 rows in all
    "Postures.csv": 'target = "Class"\nparty = ["User"]',
    "chinese_mnist.csv": 'target = "character"\nparty = ["sample_id"]',
    "PRSA_Data_*.csv": 'target = "PM2.5"',
    "tiny_m5.csv": 'target = "value"\nparty = ["store_id", "dept_id"]',
}


def wareyard(*arguments: str | Path) -> None:
    said = subprocess.run([sys.executable, "-m", "wareyard", *arguments], capture_output=True, text=True)
    if said.returncode:
        sys.exit(said.stderr)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(scenario: Path, data: Path) -> str:
    start, out = cpu_seconds(), scenario.with_suffix("")
    wareyard("run", scenario, "--data", data, "--backend", "local", "--out", out)
    summary = json.loads((out / "summary.json").read_bytes())
    losses = " | ".join(f"{summary['loss'][name]:.3g}" for name in ("default", "random", "oracle"))
    counts = f"{summary['data']['rows_used']:,} | {summary['parties']['developers']}"
    return f"{scenario.stem} | {counts} | {losses} | {cpu_seconds() - start:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", action="append", choices=TABLES)
    args = parser.parse_args()
    print("| Table | Scenario | Rows | Parties | Default | Random | Oracle | CPU, s |\n" + "|---" * 8 + "|")
    for name in args.only or TABLES:
        files = locate(name, [args.data])
        with tempfile.TemporaryDirectory() as folder:
            smallest, drafted = Path(folder, "smallest.toml"), Path(folder, "drafted.toml")
            smallest.write_text(f'kind = "market"\n[data]\npath = "{name}"\n{TABLES[name]}\n')
            wareyard("init", files[0].with_name(name), "--out", drafted)
            for scenario in (smallest, drafted):
                print(f"| `{name}` | {run(scenario, args.data)} |", flush=True)


if __name__ == "__main__":
    main()

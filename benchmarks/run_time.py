"""Wall-clock times of whole commands, as a user would see them. Run it on an idle machine.

python benchmarks/run_time.py
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMANDS = {
    "wareyard --help": ["--help"],
    "wareyard run flights": ["run", "flights", "--out", "plain"],
    "wareyard verify": ["verify", "plain"],
    "wareyard audit": ["audit", "plain"],
    "wareyard run flights --workers 1": ["run", "flights", "--workers", "1", "--out", "one"],
    "wareyard run flights --backend local": ["run", "flights", "--backend", "local", "--out", "local"],
    "wareyard run flights --compare": ["run", "flights", "--compare", "--out", "compared"],
}


def seconds(arguments: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "wareyard", *arguments], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    for _ in range(parser.parse_args().repeats):
        with tempfile.TemporaryDirectory() as folder:
            for name, arguments in COMMANDS.items():
                times[name].append(seconds(arguments, Path(folder)))
                print(f"{name}: {times[name][-1]:.2f} s", file=sys.stderr)
    print("| Command | Median, s | Range, s |\n|---|---|---|")
    for name, each in times.items():
        print(f"| `{name}` | {statistics.median(each):.3g} | {min(each):.3g}–{max(each):.3g} |")


if __name__ == "__main__":
    main()

"""Wall-clock times of whole commands, as a user would see them. Run it on an idle machine.

python benchmarks/run_time.py
python benchmarks/run_time.py --release ../wareyard-0.3.0 --only flights market-10k

With --release, that checkout's code runs in the same environment, and the two take turns to go first.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

COMMANDS = {
    "help": ["--help"],
    "flights": ["run", "flights"],
    "verify": ["verify", "flights"],
    "audit": ["audit", "flights"],
    "one-worker": ["run", "flights", "--workers", "1"],
    "local": ["run", "flights", "--backend", "local"],
    "compare": ["run", "flights", "--compare"],
    "market-10k": ["run", "market-10k"],
}
READ_A_RUN = {"verify", "audit"}
LONG = {"market-10k"}


def environment_of(checkout: Path) -> dict[str, str]:
    """One in which Python finds this checkout's wareyard, compiled."""
    source = checkout.resolve() / "src"
    environment = os.environ | {"PYTHONPATH": str(source)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    script = """if True:
        import compileall, pathlib, wareyard
        package = pathlib.Path(wareyard.__file__).parent
        for folder in filter(pathlib.Path.is_dir, [package, *package.iterdir()]):  # Some are links.
            compileall.compile_dir(folder, quiet=2)
        print(package.parent)
    """
    found = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    if found.stdout.strip() != str(source):
        sys.exit(f"{checkout} is not a checkout of wareyard.")
    return environment


def seconds(name: str, folder: Path, environment: dict[str, str]) -> float:
    """A run is written to a folder with the command's name."""
    arguments = COMMANDS[name] + (["--out", name] if COMMANDS[name][0] == "run" else [])
    command = [sys.executable, "-m", "wareyard", *arguments]
    start = time.perf_counter()
    ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(f"wareyard {' '.join(arguments)} failed:\n{ran.stderr[-3000:]}")
    return time.perf_counter() - start


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g}–{max(values):.3g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--release", type=Path, metavar="PATH", help="another checkout to compare with")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, help="default: all but market-10k")
    options = parser.parse_args()
    wanted = set(options.only or COMMANDS.keys() - LONG)
    names = [name for name in COMMANDS if name in wanted or (name == "flights" and wanted & READ_A_RUN)]
    sides = {"This checkout": environment_of(Path(__file__).resolve().parents[1])}
    if options.release:
        sides["The release"] = environment_of(options.release)

    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for repeat in range(options.repeats):
        with tempfile.TemporaryDirectory() as folder:
            for name in names:
                for side in sorted(sides, reverse=bool(repeat % 2)):
                    Path(folder, side).mkdir(exist_ok=True)
                    times[name, side].append(seconds(name, Path(folder, side), sides[side]))
                    print(f"{side}, {name}: {times[name, side][-1]:.2f} s", file=sys.stderr)

    headings = ["Command: median (range)", *(f"{side}, s" for side in sides), *["Ratio"] * (len(sides) - 1)]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in names:
        ours, *others = (times[name, side] for side in sides)
        ratios = [[a / b for a, b in zip(ours, theirs, strict=True)] for theirs in others]
        cells = " | ".join(map(spread, [ours, *others, *ratios]))
        print(f"| `wareyard {' '.join(COMMANDS[name])}` | {cells} |")


if __name__ == "__main__":
    main()

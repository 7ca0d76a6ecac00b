"""Wall-clock times of runs and of their audits. Run it on an idle machine.

python benchmarks/audit_time.py DATA_FOLDER
python benchmarks/audit_time.py DATA_FOLDER --only flights bank --repeats 1
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from run_time import environment_of, spread

RUNS = {
    "flights": ["flights"],
    "bank": ["bank", "--data", "{}/bank"],
    "beijing": ["beijing", "--data", "{}/beijing_air", "--set", "privacy.epsilon=8"],
    "market-10k": ["market-10k"],
}


def seconds(arguments: list[str], environment: dict[str, str]) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "wareyard", *arguments]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(f"wareyard {' '.join(arguments)} failed:\n{ran.stderr[-3000:]}")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds bank and beijing_air")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    options = parser.parse_args()
    environment = environment_of(Path(__file__).resolve().parents[1])
    print("| Scenario: median (range) | Run, s | Audit, s | Ratio |\n|---|---|---|---|")
    for name in options.only:
        runs, audits, arguments = [], [], [each.format(options.data) for each in RUNS[name]]
        for _ in range(options.repeats):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(seconds(["run", *arguments, "--out", folder], environment))
                audits.append(seconds(["audit", folder], environment))
        ratios = [audit / run for audit, run in zip(audits, runs, strict=True)]
        print(f"| `{name}` | {' | '.join(map(spread, [runs, audits, ratios]))} |", flush=True)


if __name__ == "__main__":
    main()

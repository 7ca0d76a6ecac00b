"""How long --resume takes after the driver is killed, over a whole run's time. Use an idle Linux machine.

    python benchmarks/resume.py --at 0.8 --release CHECKOUT -- market-10k

The kill comes at that share of the whole run's wall time.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from processes import measure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("arguments", nargs="+", help="of `wareyard run`")
    parser.add_argument("--at", type=float, nargs="+", default=[0.8])
    parser.add_argument("--release", type=Path, help="an older checkout, to measure too")
    options, cores = parser.parse_args(), len(os.sched_getaffinity(0))
    print("| Version | Whole run, s | Killed at | Resumed, s | Share | Same summary |")
    print("|---" * 6 + "|")
    for release in dict.fromkeys([None, options.release]):
        with tempfile.TemporaryDirectory() as folder:
            command = ["run", *options.arguments, "--resume", "--out"]
            whole = measure([*command, calm := Path(folder, "calm")], cores, release)["seconds"]
            for share in options.at:
                out = Path(folder, str(share))
                measure([*command, out], cores, release, kill_after=share * whole)
                seconds = measure([*command, out], cores, release)["seconds"]
                same = (
                    len(
                        {json.dumps(json.loads((each / "summary.json").read_bytes())) for each in (calm, out)}
                    )
                    == 1
                )
                cells = "release" if release else "this", f"{whole:.1f}", f"{share:.0%}", f"{seconds:.1f}"
                print("|", " | ".join([*cells, f"{seconds / whole:.0%}", str(same)]), "|", flush=True)


if __name__ == "__main__":
    main()

"""Whole runs of market-10k on Ray: time, memory and each process's share. Use an idle Linux machine.

    python benchmarks/scale.py FOLDER --shapes 1x1 2x2 8x8 --release CHECKOUT
    python benchmarks/scale.py FOLDER --learnwares 10000 100000 --shapes 2x2 --project 1000000

A shape is workers x shards. A run has as many cores as workers, if there are so many. CHECKOUT is an older
release, which is run on one worker and on two. Each measurement is kept in FOLDER, and is not made again.
"""

import argparse
import json
import shutil
from operator import itemgetter
from pathlib import Path

from processes import STAGES, by_role, measure

LEARNWARES_A_PART = 3.125
ROLES = ("driver", "market", "shard", "developer", "user", "other")
# One process has to do these, however many cores there are.
SERIAL = ("driver", "market")


def market(learnwares):
    parts = round(learnwares / LEARNWARES_A_PART)
    return [
        "market-10k",
        "--set",
        f"data.generated.parts={parts}",
        "--set",
        f"data.users.count={min(parts, 1000)}",
    ]


def kept(folder, learnwares, workers, shards, release=None):
    out = folder / f"{learnwares}-{workers}x{shards or 'release'}"
    if not (result := out.with_suffix(".json")).exists():
        shutil.rmtree(out, ignore_errors=True)
        arguments = ["run", *market(learnwares), "--out", out, "--workers", workers]
        measured = measure(arguments + ["--set", f"market.shards={shards}"] * bool(shards), workers, release)
        measured["digest"] = json.loads((out / "summary.json").read_bytes())["digest"]
        measured["disk"] = sum(path.stat().st_size for path in out.rglob("*"))
        result.write_text(json.dumps(measured))
    return json.loads(result.read_bytes())


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def show(name, measured):
    roles = by_role(measured)
    busiest = (f"{max(roles[role]):.1f}" if role in roles else "" for role in ROLES)
    total, memory = sum(map(sum, roles.values())), measured["bytes"] / 2**30
    row(
        *name, f"{measured['seconds']:.0f}", f"{memory:.1f}", f"{total:.0f}", *busiest, measured["digest"][:8]
    )


def project(small, large, step):
    """Every figure goes on in a straight line, for `step` times the distance between the two runs.

    A stage lasts as long as its driver, its market, or all its work shared evenly, whichever is most.
    """

    def extended(figure):
        return figure(large) + step * max(figure(large) - figure(small), 0)

    def seconds(stage, roles):
        return extended(lambda run: sum(sum(by_role(run, [stage]).get(role, ())) for role in roles))

    memory, disk = (extended(itemgetter(key)) / 2**30 for key in ("bytes", "disk"))
    print(f"{memory:.0f} GiB of memory, and {disk:.0f} GiB of disk")
    for cores in (2, 16, 256):
        lengths = {
            stage: max(*(seconds(stage, [role]) for role in SERIAL), seconds(stage, ROLES) / cores) / 60
            for stage in ("start", *STAGES.values())
        }
        parts = ", ".join(f"{stage} {minutes:.1f}" for stage, minutes in lengths.items())
        print(f"{cores} cores: {sum(lengths.values()):.0f} min ({parts})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--learnwares", type=int, nargs="+", default=[10_000])
    parser.add_argument("--shapes", nargs="+", default=["2x1"])
    parser.add_argument("--release", type=Path)
    parser.add_argument("--project", type=int, metavar="LEARNWARES", help="from the last two sizes")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("Under each role is the processor time of its busiest process.\n")
    row("Learnwares", "Workers", "Shards", "Seconds", "GiB", "CPU seconds", *map(str.title, ROLES), "Digest")
    row(*["---"] * (7 + len(ROLES)))
    for learnwares in options.learnwares:
        for workers in (1, 2) if options.release else ():
            show(
                (f"{learnwares:,}", workers, "release"),
                kept(options.folder, learnwares, workers, 0, options.release),
            )
        for shape in options.shapes:
            measured = kept(options.folder, learnwares, *map(int, shape.split("x")))
            show((f"{learnwares:,}", *shape.split("x")), measured)
    if options.project:
        *_, small, large = options.learnwares
        shape = [int(each) for each in options.shapes[-1].split("x")]
        print(f"\nA projection to {options.project:,} learnwares, which was not run:")
        runs = (kept(options.folder, size, *shape) for size in (small, large))
        project(*runs, (options.project - large) / (large - small))


if __name__ == "__main__":
    main()

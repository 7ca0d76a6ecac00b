"""Measures every figure of the manual, saves them in one file, and writes the manual's tables from it.

Each case is saved as it ends. The same command goes on from there: it skips a case that the file has from
this commit and this kind of machine. docs/results/README.md says what the cases need.
"""

import argparse
import os
import sys
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import suites
from benchmarks.figures.cases import Case, Setup
from benchmarks.figures.manual import Unmeasured, Values
from benchmarks.figures.origin import ROOT, here
from benchmarks.figures.published import changes, everything
from benchmarks.figures.results import PUBLISHED, ResultsFile
from benchmarks.figures.runner import Runner, unfinished
from wareyard.errors import InputError
from wareyard.folders import write_whole
from wareyard.progress import shown
from wareyard.signals import sigterm_as_interrupt

QUICK = Path("runs/quick.json")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", help=f"suites ({', '.join(suites.NAMES)}), tables or cases; * is any text")
    add("--data", type=_folder, help="the folder of the publishers' files")
    add("--peers", type=_folder, help="the folder that benchmarks/install-peers filled")
    add("--results", type=Path, help="another file than the manual's, which is then left as it is")
    add("--jobs", type=_positive, default=len(os.sched_getaffinity(0)), help="the cases that run at once")
    add("--quick", action="store_true", help=f"only a few short cases that need nothing, into {QUICK}")
    add("--missing", action="store_true", help="also skip cases from other commits and machines")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="only list the cases that are still to be measured")
    instead("--docs", action="store_true", help="only write the manual's tables from its results file")
    instead("--show", action="store_true", help="only print the tables that the results file can fill")
    return parser


def _folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a folder")
    return Path(name).resolve()


def _positive(digits: str) -> int:
    if not digits.isdecimal() or not int(digits):
        raise argparse.ArgumentTypeError(f"{digits} is not a whole number above 0")
    return int(digits)


def chosen(names: list[str], quick: bool) -> list[Case]:
    cases = {}
    for name in names or suites.NAMES:
        if name in suites.NAMES:
            found = suites.load(name).cases
        else:
            found = [case for case in everything().cases if fnmatchcase(f"{case.name}/", f"{name}/*")]
            if not found:
                raise InputError(f"No suite, table or case is called {name}. --list names the cases.")
        cases |= {case.name: case for case in found if case.quick or not quick}
    return list(cases.values())


def measure(cases: list[Case], results: ResultsFile, args: argparse.Namespace) -> bool:
    """Whether all of them now have a value."""
    origin = here()
    cases = unfinished(cases, results, None if args.missing else origin)
    if args.list:
        for case in cases:
            print(case.name, *case.needs, sep="\t")
        return True
    with shown() as progress:
        left_out = Runner(Setup(args.data, args.peers), results, origin, args.jobs, progress).run(cases)
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(name)
    for reason, (first, *others) in by_reason.items():
        print(
            f"Not measured: {first}{f', like {len(others)} more,' * bool(others)} {reason}", file=sys.stderr
        )
    print(f"Measured {len(cases) - len(left_out)} cases. {results.path} has {len(results.records())}.")
    return not left_out


def write_manual() -> None:
    for path, text in changes().items():
        write_whole(path, text.encode())
        print(f"Wrote {path.relative_to(ROOT)}")


def show(results: ResultsFile) -> None:
    values = Values(results.values())
    for name, block in everything().blocks.items():
        try:
            print(f"{name}:\n{block(values)}\n")
        except Unmeasured as error:
            print(f"{name}: {error}\n")


def main() -> int:
    args = parser().parse_args()
    results = ResultsFile(args.results or (QUICK if args.quick else PUBLISHED))
    published = results.path.resolve() == PUBLISHED
    try:
        if args.show:
            show(results)
            return 0
        whole = args.docs or measure(chosen(args.only, args.quick), results, args)
        if args.docs or (published and not args.list):
            write_manual()
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0 if whole else 1


if __name__ == "__main__":
    with sigterm_as_interrupt():
        sys.exit(main())

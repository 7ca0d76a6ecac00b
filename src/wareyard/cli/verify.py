"""`wareyard verify`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run's folder, or a redacted export")


def execute(args: argparse.Namespace) -> int:
    from wareyard.api.verify import verify_run

    print(verify_run(args.folder))
    return 0

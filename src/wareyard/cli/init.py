"""Draft a commented scenario for a table."""

import argparse
import os
import sys
from pathlib import Path

from wareyard.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a file, a folder or a quoted glob")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict (default: a guess)")
    parser.add_argument(
        "--party",
        metavar="COLUMN",
        action="append",
        default=[],
        help="a column that names the parties; repeatable",
    )
    parser.add_argument("--out", metavar="FILE", type=Path, help="where to save it (default: print it)")


def execute(args: argparse.Namespace) -> int:
    from wareyard.scenarios.data.draft import draft_scenario

    table = Path(args.table).expanduser().resolve()
    if args.out is None:
        # The full path, because nobody knows where the printed text will be saved.
        text = draft_scenario(table.as_posix(), Path.cwd(), args.target, args.party)
        sys.stdout.buffer.write(text.encode())
        print("Save this as a .toml file, or add --out FILE, and pass that to wareyard run.", file=sys.stderr)
        return 0
    if args.out.exists():
        raise InputError(f"{args.out} exists already. Remove it, or choose another --out.")
    folder = args.out.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"--out: {folder} is not a folder that can be written to.")
    path = table.relative_to(folder) if table.is_relative_to(folder) else table
    args.out.write_text(draft_scenario(path.as_posix(), folder, args.target, args.party), encoding="utf-8")
    print(f"Wrote {args.out}. Look over the lines marked CHECK, then pass it to wareyard run.")
    return 0

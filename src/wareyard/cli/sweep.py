"""`wareyard sweep`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wareyard.cli.options import add_scenario_arguments, scenario_options
from wareyard.cli.terminal import one_line, print_table
from wareyard.errors import InputError

_ROWS_SHOWN = 40
_FIGURES = (
    *("loss", "query_bytes", "query_seconds"),
    *("accuracy.after", "examples_sent", "calibration.bytes"),
    "exposure",
)
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|(?<!\w)'[^']*'|.""", re.DOTALL)  # a quoted text, or one character


def configure(parser: argparse.ArgumentParser) -> None:
    add_scenario_arguments(parser)
    parser.add_argument(
        "--vary",
        metavar="KEY=A,B,...",
        action="append",
        default=[],
        help="a setting and its values, in which null lifts a limit; repeat it for every combination",
    )
    parser.add_argument("--seeds", metavar="N", type=int, default=1, help="run each combination with N seeds")
    parser.add_argument("--audit", action="store_true", help="audit each run, and add the figures to its row")
    parser.add_argument(
        "--address",
        metavar="HOST:PORT|auto",
        help="join this Ray cluster, from one of its nodes (default: RAY_ADDRESS)",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        required=True,
        help="a new folder, or this sweep's own to resume it",
    )


def execute(args: argparse.Namespace) -> int:
    from wareyard.api.sweeps.sweep import sweep
    from wareyard.report.toolkit.text import number

    vary = parse_varied(args.vary)
    options = scenario_options(args) | {"address": args.address}
    table = sweep(args.scenario, out=args.out, vary=vary, seeds=args.seeds, audit=args.audit, **options)

    columns = [name for name in dict.fromkeys([*vary, "seed", "status", *_FIGURES]) if name in table]
    rows = table[columns].head(_ROWS_SHOWN).itertuples(index=False)
    print()
    print_table([columns, *([number(value) for value in row] for row in rows)], text_columns=0)
    failed = int((table["status"] == "failed").sum())
    hidden = f", of which the first {_ROWS_SHOWN} are above" if len(table) > _ROWS_SHOWN else ""
    print(f"\nCells    {len(table):,}{hidden}" + (f"; {failed:,} failed" if failed else ""))
    print(f"Table    {one_line(str(args.out / 'results.csv'))}")
    print(f"Report   {one_line(str(args.out / 'report.html'))}")
    return 1 if failed else 0


def parse_varied(assignments: Sequence[str]) -> dict[str, list[Any]]:
    from wareyard.scenarios.config.parsing import parse_value

    vary: dict[str, list[Any]] = {}
    for assignment in assignments:
        key, _, listed = (part.strip() for part in assignment.partition("="))
        values = _split(listed)
        if not key or not all(values):
            raise InputError(f"{assignment!r} is not of the form KEY=A,B,..., such as market.ratio=0.4,1.")
        if key in vary:
            raise InputError(f"{key} is varied twice. Give all its values in one --vary.")
        vary[key] = [parse_value(value) for value in values]
    return vary


def _split(listed: str) -> list[str]:
    """At the commas that are outside brackets and quotes, so that a value can be a list or a table."""
    values, depth = [""], 0
    for token in _TOKEN.findall(listed):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += token
    return [value.strip() for value in values]

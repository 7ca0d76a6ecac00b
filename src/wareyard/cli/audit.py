"""`wareyard audit`."""

import argparse
import textwrap
from pathlib import Path

from wareyard.cli.terminal import print_table
from wareyard.progress import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run's folder, or a redacted export")
    parser.add_argument(
        "--data", metavar="DIR", type=Path, help="the folder of the run's data, if it has moved"
    )
    parser.add_argument(
        "--policy",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="a limit, such as max_auc=0.7 or no_raw_rows_to=market; exit 1 if it is broken",
    )
    parser.add_argument(
        "--coalition",
        metavar="WHO",
        action="append",
        nargs="+",
        default=[],
        help="also attack as these roles and parties together, such as: market user",
    )
    parser.add_argument(
        "--attack",
        metavar="FILE.py:CLASS",
        action="append",
        default=[],
        help="also run an attack of your own",
    )


def execute(args: argparse.Namespace) -> int:
    from wareyard.api.audit import audit
    from wareyard.report.audit_words import plain_summary, table_of
    from wareyard.scenarios.parsing import parse_assignment

    limits = {key.removeprefix("policy."): value for key, value in map(parse_assignment, args.policy)}
    content = audit(
        args.folder,
        data=args.data,
        policy=limits,
        coalitions=args.coalition,
        attacks=args.attack,
        progress=True,
    )
    print()
    for sentence in plain_summary(content):
        _say(sentence)
    if content["findings"]:
        print()
        print_table(table_of(content["findings"]), text_columns=6)
    if content["not_checked"]:
        print("\nNot checked:")
        for line in content["not_checked"]:
            _say(line)
    broken = content["policy"]["broken"]
    if broken:
        print("\nThe policy is broken:")
        for breach in broken:
            _say(f"{breach['limit']}: {breach['reason']}")
    elif content["policy"]["limits"]:
        print("\nThe policy holds.")
    print("\nWrote audit.json, ledger.csv and report.html.")
    return 1 if broken else 0


def _say(text: str) -> None:
    print(textwrap.fill(printable(text), 110, initial_indent="- ", subsequent_indent="  "))

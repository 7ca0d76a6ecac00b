"""`wareyard audit`."""

import argparse
import textwrap
from pathlib import Path
from typing import Any

from wareyard.cli.terminal import one_line, print_table

VERDICTS = ("leak", "not detected", "inconclusive")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run's folder, or a redacted export")
    parser.add_argument(
        "--data", metavar="DIR", type=Path, help="the folder of the run's data, if it has moved"
    )
    parser.add_argument(
        "--out", metavar="OTHER", type=Path, help="write to this new folder, and only read the run's"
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
    from wareyard.report.audit_words import plain_summary
    from wareyard.scenarios.config.parsing import parse_assignment

    limits = {key.removeprefix("policy."): value for key, value in map(parse_assignment, args.policy)}
    content = audit(
        args.folder,
        out=args.out,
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
        print_table(_by_lane(content["findings"]), text_columns=2)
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
    where = f" to {one_line(str(args.out))}" if args.out else ""
    print(f"\nWrote audit.json, ledger.csv and report.html{where}, which list every check.")
    return 1 if broken else 0


def _by_lane(findings: list[dict[str, Any]]) -> list[list[str]]:
    """A row for each lane: its verdicts counted, and the strongest leak of each attack that found one."""
    from wareyard.report.audit_words import strength

    rows = [["lane", "strongest leaks", *VERDICTS]]
    for lane in dict.fromkeys(each["lane"] for each in findings):
        own = [each for each in findings if each["lane"] == lane]
        leaks = sorted((each for each in own if each["verdict"] == "leak"), key=strength)
        strongest = {each["attack"]: each for each in leaks}
        named = ", ".join(f"{attack}{_figure(strongest[attack])}" for attack in sorted(strongest))
        verdicts = [each["verdict"] for each in own]
        rows.append([lane, named or "–", *(str(verdicts.count(verdict)) for verdict in VERDICTS)])
    return rows


def _figure(finding: dict[str, Any]) -> str:
    if "auc" in finding:
        return f" (AUC {finding['auc']:.2f})"
    return f" ({finding['rate']:.0%} right)" if "rate" in finding else ""


def _say(text: str) -> None:
    print(textwrap.fill(one_line(text), 110, initial_indent="- ", subsequent_indent="  "))

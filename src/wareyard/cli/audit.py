"""`wareyard audit`."""

import argparse
import shutil
import textwrap
from pathlib import Path
from typing import Any

from wareyard.cli import audit_elsewhere
from wareyard.cli.terminal import one_line, print_table

_VERDICTS = ("leak", "not detected", "inconclusive")
_LABEL, _WIDEST = 14, 120


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, nargs="?", help="a run's folder, or a redacted export"
    )
    parser.add_argument(
        "--data", metavar="DIR", type=Path, help="the folder of the run's data, if it has moved"
    )
    parser.add_argument(
        "--out", metavar="OTHER", type=Path, help="write to this new folder; a run is then only read"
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
    parser.add_argument(
        "--effort",
        metavar="N",
        type=int,
        default=1,
        help="train 4N reference models for each model: more find more, and 0 is quickest (default: 1)",
    )
    parser.add_argument(
        "--workers", metavar="N", type=int, help="processes that work at once (default: the cores, up to 8)"
    )
    parser.add_argument("--all", action="store_true", help="also print every check, and cut no list short")
    audit_elsewhere.configure(parser)


def execute(args: argparse.Namespace) -> int:
    from wareyard.scenarios.config.parsing import parse_assignment

    limits = {key.removeprefix("policy."): value for key, value in map(parse_assignment, args.policy)}
    audit_elsewhere.check(args)
    content = audit_elsewhere.audit(args, limits) if args.folder is None else _audit_run(args, limits)
    print_verdict(content, args.folder and str(args.folder), args.all)
    where = f" to {one_line(str(args.out))}" if args.out else ""
    if args.folder is not None:
        wrote = f"Wrote audit.json, ledger.csv and report.html{where}."
    else:
        wrote = f"Wrote audit.json and report.html{where}." if args.out else "--out DIR writes a report."
    print(f"\n{wrote}" + " --all prints every check." * (not args.all))
    return 1 if content["policy"]["broken"] else 0


def _audit_run(args: argparse.Namespace, limits: dict[str, Any]) -> dict[str, Any]:
    from wareyard.api.audit import audit

    return audit(
        args.folder,
        out=args.out,
        data=args.data,
        policy=limits,
        coalitions=args.coalition,
        attacks=args.attack,
        effort=args.effort,
        workers=args.workers,
        progress=True,
    )


def print_verdict(content: dict[str, Any], folder: str | None, whole: bool) -> None:
    """The `whole` table comes first, so that the verdict is what stays on the screen."""
    from wareyard.report.audit_elsewhere import checks
    from wareyard.report.audit_verdict import verdict
    from wareyard.report.audit_words import table_of

    if whole and "audited" in content:
        print()
        print_table(checks(content), text_columns=4)
    elif whole and content["findings"]:
        print()
        headings, *rows = table_of(content["findings"])
        cited = (" ".join(map(str, each["evidence"][:3])) for each in content["findings"])
        table = [
            [*headings, "messages"],
            *([*row, numbers] for row, numbers in zip(rows, cited, strict=True)),
        ]
        print_table(table, text_columns=len(table[0]))
        print()
        print_table(_by_lane(content["findings"]), text_columns=2)
    print()
    width, last = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), ""
    for label, text in verdict(content, folder, whole):
        lead, last = (label * (label != last)).ljust(_LABEL), label
        wrapper = textwrap.TextWrapper(max(width, 60), lead, " " * (_LABEL + 2), break_long_words=False)
        wrapper.break_on_hyphens = False
        print(lead + one_line(text) if text.startswith("Evidence: ") else wrapper.fill(one_line(text)))


def _by_lane(findings: list[dict[str, Any]]) -> list[list[str]]:
    """A row for each lane: its verdicts counted, and the strongest leak of each attack that found one."""
    from wareyard.report.audit_words import strength

    rows = [["lane", "strongest leaks", *_VERDICTS]]
    for lane in dict.fromkeys(each["lane"] for each in findings):
        own = [each for each in findings if each["lane"] == lane]
        leaks = sorted((each for each in own if each["verdict"] == "leak"), key=strength)
        strongest = {each["attack"]: each for each in leaks}
        named = ", ".join(f"{attack}{_figure(strongest[attack])}" for attack in sorted(strongest))
        verdicts = [each["verdict"] for each in own]
        rows.append([lane, named or "–", *(str(verdicts.count(verdict)) for verdict in _VERDICTS)])
    return rows


def _figure(finding: dict[str, Any]) -> str:
    if "auc" in finding:
        return f" (AUC {finding['auc']:.2f})"
    return f" ({finding['rate']:.0%} right)" if "rate" in finding else ""

"""`wareyard trace`."""

import argparse
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from wareyard.cli.terminal import one_line, print_table
from wareyard.errors import InputError, suggest

if TYPE_CHECKING:
    from wareyard.protocol.trace.reader import Entry, Trace

_SHOWN = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run's folder, or a redacted export")
    which = parser.add_argument_group("which messages")
    which.add_argument(
        "--message", metavar="N", type=int, nargs="+", help="these, by the numbers that an audit cites"
    )
    which.add_argument("--party", metavar="NAME", help="those to or from this party; * matches any text")
    which.add_argument("--kind", help="those of this kind, such as anchors")
    which.add_argument("--lane", help="those of this method, or of the setup")
    which.add_argument(
        "--limit", metavar="N", type=int, help=f"the first N (a table shows {_SHOWN} unless told)"
    )
    what = parser.add_argument_group("in place of the table of messages")
    one = what.add_mutually_exclusive_group()
    one.add_argument(
        "--by",
        metavar="GROUP",
        help="traffic by party, sender, recipient, link, direction, kind, phase or lane",
    )
    one.add_argument("--jsonl", action="store_true", help="print JSON Lines, one object for each message")
    one.add_argument("--refusals", action="store_true", help="list what was refused, and why")
    one.add_argument(
        "--redact", metavar="OUT", type=Path, help="write a copy with no payload, which still verifies"
    )
    what.add_argument(
        "--payloads", action="store_true", help="with --jsonl, add each message's opened content"
    )


def execute(args: argparse.Namespace) -> int:
    from wareyard.api.export import json_lines, select
    from wareyard.protocol.trace.reader import Trace
    from wareyard.protocol.trace.redaction import redact

    if args.payloads and not args.jsonl:
        raise InputError("--payloads goes with --jsonl.")
    if args.limit is not None and args.limit < 1:
        raise InputError("--limit must be at least 1.")
    if (args.redact or args.refusals) and any([args.party, args.kind, args.lane, args.limit, args.message]):
        raise InputError("--redact and --refusals cover the whole trace, and take no filter.")
    trace = Trace(args.folder)
    entries = itertools.islice(
        select(trace, args.party, args.kind, args.lane, args.message or ()), args.limit
    )
    if args.redact:
        redact(trace, args.redact)
        print(
            one_line(f"Wrote {args.redact}: who, when, kind and size, with no payload, seed or secret key.")
        )
    elif args.refusals:
        _print_refusals(trace)
    elif args.jsonl:
        sys.stdout.buffer.writelines(json_lines(trace, entries, args.payloads))
    elif args.by:
        _print_traffic(entries, args.by)
    else:
        _print_messages(entries, args.limit or _SHOWN)
        if args.message and trace.can_open:
            print("Add --jsonl --payloads to see what they hold.")
    return 0


def _print_messages(entries: "Iterable[Entry]", most: int) -> None:
    remaining = iter(entries)
    rows = [
        [e.lane, e.sender, e.recipient, e.kind, e.status, str(e.number), f"{e.time:.4f}", f"{e.bytes:,}"]
        for e in itertools.islice(remaining, most)
    ]
    print_table(
        [["lane", "from", "to", "kind", "status", "number", "seconds", "bytes"], *rows], text_columns=5
    )
    if more := sum(1 for _ in remaining):
        print(f"… and {more:,} more. Narrow them with --party, --kind or --lane, or raise --limit.")


def _print_traffic(entries: "Iterable[Entry]", group: str) -> None:
    from wareyard.protocol.trace.accounting import FIGURES, GROUPS, tally

    if group not in GROUPS:
        raise InputError(f"Traffic cannot be counted by {group!r}. {suggest(group, GROUPS)}")
    rows = [
        [
            key,
            *(
                f"{value:.4f}" if name == "seconds" else f"{value:,}"
                for name, value in traffic.figures().items()
            ),
        ]
        for key, traffic in tally(entries, GROUPS[group]).items()
    ]
    print_table([[group, *FIGURES], *rows])


def _print_refusals(trace: "Trace") -> None:
    rows = [
        [r.lane, r.party, r.reason, r.detail or "", "not sent" if r.message is None else str(r.message)]
        for r in trace.refusals()
    ]
    if rows:
        print_table([["lane", "party", "reason", "detail", "message"], *rows], text_columns=4)
    else:
        print("No message was refused.")

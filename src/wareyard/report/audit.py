"""The audit's part of a report: the leaks, the verdict, who saw what, the ROC curves, and every finding."""

from itertools import pairwise
from typing import Any

from wareyard.report import audit_cards
from wareyard.report.audit_verdict import verdict
from wareyard.report.audit_words import (
    Finding,
    compared_findings,
    interval,
    own_findings,
    strength,
    table_of,
    topic,
)
from wareyard.report.toolkit import charts, text
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cell, Figure, Linked, Section, Table, message_links

_MOST_CURVES = 6


def sections(audit: dict[str, Any]) -> list[Section]:
    attacks = Section("Attacks", [*curves(audit), *_findings(audit)])
    return [audit_cards.section(audit), summary(audit), _who_saw_what(audit), attacks]


def summary(audit: dict[str, Any]) -> Section:
    lines = verdict(audit, whole=True)
    said: list[list[Cell]] = [
        [label * (label != before), _with_links(line)]
        for (before, _), (label, line) in pairwise([("", ""), *lines])
    ]
    blocks: list[Block] = [Table("verdict", "The verdict", ("topic", "finding"), said)]
    if audit["outside_the_trace"]:
        blocks += ["The feature schema, which every party knows, holds:", list(audit["outside_the_trace"])]
    if trials := audit.get("trials"):
        columns = ("mechanism", "trials", "right guesses", "ε stated", "ε at least")
        table = [list(each.values()) for each in trials]
        blocks.append(Table("trials", "Trials of each mechanism, with a planted row", columns, table))
    return Section("Privacy audit", blocks)


def _with_links(line: str) -> str:
    if not line.startswith("Evidence: "):
        return line
    command, flag, numbers = line.rpartition("--message ")
    return Linked(command, flag, message_links([int(each) for each in numbers.split()], " "))


def _who_saw_what(audit: dict[str, Any]) -> Section:
    observers = list(dict.fromkeys(line["observer"] for line in audit["ledger"]))
    matrix: dict[tuple[str, str], dict[str, str]] = {}
    for line in audit["ledger"]:
        rows = [
            f"{line[key]:,} {name}"
            for key, name in (("rows", "rows"), ("near_copies", "near copies"))
            if line[key]
        ]
        cell = ", ".join([f"{line['messages']:,} messages", text.in_bytes(line["bytes"]), *rows])
        matrix.setdefault((line["lane"], line["owner"]), {})[line["observer"]] = cell
    blocks: list[Block] = [
        "What the market passes on is booked to the developer that it describes, so a message counts once "
        "for each developer in it. A shared model counts likewise for each party that it derives from. "
        "Each lane follows the set-up, and never another lane. "
        "An eavesdropper sees every size and time, and no content. "
        "ledger.csv has a line for each pair of parties.",
        Table(
            "who-saw-what",
            "Whose data (rows) reached whom (columns)",
            ("lane", "owner", *(f"seen by {observer}" for observer in observers)),
            [[*key, *(cells.get(observer, "–") for observer in observers)] for key, cells in matrix.items()],
        ),
    ]
    if routes := audit["raw_rows"]["routes"]:
        columns = ("lane", "owner", "sent by", "in", "copy", "rows", "observers", "first message")
        table: list[list[Cell]] = [
            [
                r["lane"],
                r["owner"],
                r["sender"],
                r["payload"],
                "exact" if r["exposed"] else "near",
                len(r["rows"]),
                len(r["observers"]),
                message_links(r["evidence"][:1]),
            ]
            for r in sorted(routes, key=lambda route: (not route["exposed"], -len(route["rows"])))
        ]
        blocks.append(
            Table("copied-rows", "How copied rows travelled", columns, table, folded=len(table) > 12)
        )
    return Section("Who saw what", blocks)


def curves(audit: dict[str, Any]) -> list[Figure]:
    best: dict[str, Finding] = {}
    for each in own_findings(audit):
        if each.get("roc"):
            source = {"versions": "model versions"}.get(topic(each), topic(each))
            name = (
                f"{each['observer']}: {each['about']}'s {'messages together' if source == 'all' else source}"
            )
            name = name if each["messages"] else each["kind"]
            best[name] = max(best.get(name, each), each, key=strength)
    if not best:
        return []
    shown = sorted(best.items(), key=lambda pair: -strength(pair[1]))[:_MOST_CURVES]
    least = min(each["roc"][0][0] for _, each in shown)
    series = [
        charts.Series(name, [charts.Point(x, y) for x, y in each["roc"] if y > 0], "steps")
        for name, each in shown
    ]
    series.append(charts.Series("guessing", [charts.Point(least, least), charts.Point(1, 1)], "guide"))
    axes = Axis("false alarms", "percent", log=True), Axis("members found", "percent", log=True)
    return [charts.plot("roc", "The strongest membership attack on each kind of content", series, *axes)]


def _findings(audit: dict[str, Any]) -> list[Block]:
    own = own_findings(audit)
    others = compared_findings(audit)
    if not audit["findings"]:
        return []
    blocks: list[Block] = [
        f"Were nothing leaking, the chance of any verdict of leak for a method would be at most "
        f"{audit['alpha']:.0%}. Intervals are at 95%. Evidence lists messages by their number in the trace, "
        "and each leads to its exchange."
    ]
    for name, caption, findings in (
        ("findings", "Findings", own),
        ("findings-compared", "Findings for the other methods", others),
    ):
        if findings:
            columns, *rows = table_of(findings)
            blocks.append(Table(name, caption, columns, rows, folded=findings is others))
    columns = [
        "lane",
        "observer",
        "attack",
        "interval",
        "adjusted p",
        "ε at least",
        "controls",
        "leaking parties",
        "worst party",
        "its most exposed rows",
        "evidence",
        "note",
        "95% interval",
    ]
    # Programs read `interval`, in which a rate is a fraction. The page has it in per cent.
    shown = [columns[-1] if name == "interval" else name for name in columns[:-1]]
    details = [_details(each) for each in audit["findings"]]
    return [
        *blocks,
        Table("statistics", "Statistics and evidence", columns, details, folded=True, shown=shown),
    ]


def _details(finding: Finding) -> list[Cell]:
    cited, worst = finding["evidence"][:5], finding.get("worst", {})
    ends = finding.get("auc_interval") or finding.get("rate_interval")
    more = f" and {finding['messages'] - len(cited):,} more" if finding["messages"] > len(cited) else ""
    return [
        finding["lane"],
        finding["observer"],
        f"{finding['attack']} ({finding['method']}), {finding['payload']}",
        "{:.3f} to {:.3f}".format(*ends) if ends else None,
        finding.get("adjusted_p_value"),
        finding.get("epsilon_lower_bound"),
        finding.get("controls"),
        len(finding.get("leaking_parties", ())) if "auc" in finding else None,
        worst.get("party"),
        ", ".join(map(str, worst.get("rows", ()))),
        Linked(message_links(cited), more),
        finding.get("note") or finding.get("remedy", ""),
        interval(finding),
    ]

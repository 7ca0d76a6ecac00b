"""The page and the table of checks for an audit of what was made elsewhere."""

from pathlib import Path
from typing import Any

from wareyard.report import audit as of_a_run
from wareyard.report import audit_cards
from wareyard.report.audit_words import Finding, interval, result
from wareyard.report.audited import against, subject
from wareyard.report.toolkit.blocks import Block, Cell, Section, Table
from wareyard.report.toolkit.document import write_document

_STATISTICS = ("from", "attack", "interval", "adjusted p", "ε at least", "most exposed rows", "note")


def write_page(folder: Path, audit: dict[str, Any]) -> None:
    # With no messages, a run's ledger and its columns for lanes, parties and evidence would be empty.
    columns, *rows = checks(audit)
    attacks: list[Block] = [
        *of_a_run.curves(audit),
        f"Were nothing leaking, the chance of any verdict of leak would be at most {audit['alpha']:.0%}. "
        "Intervals are at 95%. Rows are counted from 0 in the members' table.",
        Table("findings", "Findings", columns, rows),
        Table(
            "statistics", "Statistics", _STATISTICS, list(map(_statistics, audit["findings"])), folded=True
        ),
    ]
    audited = audit["audited"]
    sections = [
        audit_cards.section(audit),
        of_a_run.summary(audit),
        Section("Attacks", attacks),
        Section("Data", _data(audited)),
    ]
    write_document(folder, "Privacy audit", f"{subject(audited)}, {against(audited)}", sections)


def checks(audit: dict[str, Any]) -> list[list[str]]:
    """Headings, and a row for each finding."""
    rows = [[each["kind"], _attack(each), each["verdict"], result(each)] for each in audit["findings"]]
    return [["from", "attack", "verdict", "result"], *rows]


def _attack(finding: Finding) -> str:
    return f"{finding['attack']} ({finding['method']})"


def _statistics(finding: Finding) -> list[Cell]:
    return [
        finding["kind"],
        _attack(finding),
        interval(finding) or "–",
        finding.get("adjusted_p_value"),
        finding.get("epsilon_lower_bound"),
        ", ".join(map(str, finding.get("worst", {}).get("rows", ()))),
        finding.get("note") or finding.get("remedy", ""),
    ]


def _data(audited: dict[str, Any]) -> list[Block]:
    blocks: list[Block] = ["The rows were used as they are, with no scaling."]
    if audited["references"]:
        blocks.append(f"Reference models were {audited['references']}.")
    for name, caption, heading, names in (
        ("columns", "Feature columns, in the order in which they were used", "column", audited["features"]),
        ("classes", "Classes, in the order of the model's scores", "class", audited["classes"]),
    ):
        if names:
            blocks.append(
                Table(name, caption, (heading,), [[each] for each in names], folded=len(names) > 12)
            )
    return blocks

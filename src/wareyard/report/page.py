"""A run's report.html, made from its folder alone, so that it can be written again after an audit."""

from pathlib import Path
from typing import Any

from wareyard.folders import AUDIT_FORMAT, DETAILS_FORMAT, SUMMARY_FORMAT, RunFolder, read_json
from wareyard.protocol.trace.reader import Trace
from wareyard.report import audit, hmr, market, traffic
from wareyard.report.run import Run
from wareyard.report.toolkit.blocks import Block, Section, Table
from wareyard.report.toolkit.document import write_document
from wareyard.report.toolkit.text import counted


def write_report(folder: Path) -> Path:
    """Writes report.html, and the figures as SVG with their numbers as CSV. Returns the page's path."""
    files = RunFolder(folder)
    run = Run(
        folder,
        read_json(files.summary, SUMMARY_FORMAT),
        read_json(files.details, DETAILS_FORMAT),
        read_json(files.audit, AUDIT_FORMAT) if files.audit.exists() else None,
        Trace(folder),
    )
    is_market = run.summary["kind"] == "market"
    sections = [
        *((market if is_market else hmr).sections(run)),
        *(audit.sections(run.audit) if run.audit else []),
        *traffic.sections(run.trace),
        _data(run.summary),
    ]
    counts = [counted(count, role) for role, count in run.summary["parties"].items() if count]
    subtitle = " · ".join([*counts, f"digest {run.summary['digest'][:16]}"])
    title = "A model market" if is_market else "Heterogeneous model reuse"
    return write_document(folder, f"{title}: {run.summary['scenario']}", subtitle, sections)


def _data(summary: dict[str, Any]) -> Section:
    data = summary["data"]
    columns = [(name, kind) for kind in ("numeric", "categorical") for name in data[kind]]
    blocks: list[Block] = [
        f"The run read {data['rows_read']:,} rows and used {data['rows_used']:,}, with "
        f"{len(data['numeric']):,} numeric and {len(data['categorical']):,} categorical columns."
    ]
    if data["notes"]:
        blocks.append(data["notes"])
    if data["pooled"]:
        blocks += ["The schema that all parties share holds these pooled statistics:", data["pooled"]]
    blocks.append(Table("columns", "Feature columns", ("column", "type"), columns, folded=True))
    return Section("Data", [*blocks, f"The run's digest is {summary['digest']}."])

"""A run's report.html, made from its folder alone, so that it can be written again after an audit."""

from pathlib import Path
from typing import Any, NamedTuple

from wareyard.errors import InputError
from wareyard.folders import AUDIT_FORMAT, SUMMARY_FORMAT, RunFolder, read_json
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.seals import audit_in, check_seal, is_sealed, results_in
from wareyard.report import audit, audit_exposure, encoders, hmr, hmr_rows, market, own_protocol, traffic
from wareyard.report.audit_words import stated_and_spent
from wareyard.report.details import read_details
from wareyard.report.run import Run
from wareyard.report.toolkit.blocks import Block, Section, Table
from wareyard.report.toolkit.document import write_document
from wareyard.report.toolkit.text import counted


def write_report(folder: Path, out: Path | None = None, trace: Trace | None = None) -> Path:
    """Writes report.html, and the figures as SVG with their numbers as CSV. Returns the page's path.

    With `out`, the audit is read from that folder, and the page is written there. `trace` is the folder's, if
    it is open already.
    """
    trace, target = trace or Trace(folder), RunFolder(out or folder)
    # An audit from before seals may name a local path, and one whose seal is broken may say anything.
    audited = read_json(target.audit, AUDIT_FORMAT) if is_sealed(trace, audit_in(target)) else None
    title, subtitle, results, data = _drawn(trace, audited)
    findings = audit.sections(audited) if audited else []  # The first has the worst leak, and leads the page.
    sections = [*findings[:1], *results, *findings[1:], *traffic.sections(trace), data]
    return write_document(target.path, title, subtitle, sections)


def check_drawable(trace: Trace) -> None:
    """Raise the error that the run's summary and details would give `write_report`, and write nothing."""
    _drawn(trace, None)


class _Drawn(NamedTuple):
    """The parts of the page that come from the summary and the details."""

    title: str
    subtitle: str
    results: list[Section]
    data: Section


def _drawn(trace: Trace, audited: dict[str, Any] | None) -> _Drawn:
    files = trace.home
    sealed = check_seal(trace, results_in(files)) == "signed"
    summary = read_json(files.summary, SUMMARY_FORMAT)
    try:
        run = Run(files.path, summary, read_details(files.details, summary["kind"]), audited, trace)
        is_market = summary["kind"] == "market"
        counts = [counted(count, role) for role, count in summary["parties"].items() if count]
        result, *others = (
            market.sections(run) if is_market else [*hmr.sections(run), *audit_exposure.sections(run)]
        )
        return _Drawn(
            f"{'A model market' if is_market else 'Heterogeneous model reuse'}: {summary['scenario']}",
            " · ".join([*counts, f"digest {summary['digest'][:16]}"]),
            [result, *own_protocol.sections(run), *others, *hmr_rows.of_teams(run.details)],
            _data(run),
        )
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        if sealed or isinstance(error, InputError):  # Sealed files are as we wrote them: the fault is ours.
            raise
        raise InputError(
            f"{files.details} or the summary.json beside it is damaged: they do not describe one run "
            f"({type(error).__name__}: {error})."
        ) from error


def _data(run: Run) -> Section:
    summary, data = run.summary, run.summary["data"]
    encoded = {each["column"]: each["kind"] for each in data.get("encoders", ())}
    columns = list(
        ({name: kind for kind in ("numeric", "categorical") for name in data[kind]} | encoded).items()
    )
    kinds = [kind for _, kind in columns]
    further = f", and {len(encoded):,} of text or images" if encoded else ""
    blocks: list[Block] = [
        f"The run read {data['rows_read']:,} rows and used {data['rows_used']:,}, with "
        f"{kinds.count('numeric'):,} numeric and {kinds.count('categorical'):,} categorical columns{further}."
    ]
    # The summary's own notes quote cells and name files. An older run has no others.
    if notes := run.details.get("notes"):
        blocks.append(notes)
    if data["notes"] and data["notes"] != notes:
        blocks.append("summary.json has the notes on the data in full. They may quote cells and name files.")
    if data["pooled"]:
        blocks += ["The schema that all parties share holds these pooled statistics:", data["pooled"]]
    if privacy := summary.get("privacy"):
        blocks += [f"{stated_and_spent(privacy)} It does not cover:", privacy["not_covered"]]
    blocks += encoders.table(data.get("encoders", ()))
    blocks.append(Table("columns", "Feature columns", ("column", "type"), columns, folded=True))
    return Section("Data", [*blocks, f"The run's digest is {summary['digest']}."])

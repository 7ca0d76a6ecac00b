"""What an audit checks before it begins, and the files that it leaves."""

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from wareyard.api.output import check_output
from wareyard.api.results_check import check_results, check_summary
from wareyard.audit.exposure.ledger import COLUMNS
from wareyard.errors import InputError, RunError, WareyardError
from wareyard.folders import AUDIT_FORMAT, RunFolder, json_bytes, partial_of, read_json
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.redaction import redact
from wareyard.protocol.trace.seals import audit_in, results_in, write_sealed
from wareyard.protocol.trace.verify import verify
from wareyard.report import audit as audit_report
from wareyard.report import traffic
from wareyard.report.page import write_report
from wareyard.report.toolkit.document import FIGURES_FOLDER, write_document
from wareyard.report.toolkit.spreadsheet import csv_bytes
from wareyard.signals import uninterrupted


def prepare_audit(trace: Trace, out: str | Path | None) -> RunFolder:
    """The folder that the audit goes to. Refuses one that cannot take it, and results that were changed."""
    folder = trace.home if out is None else RunFolder(Path(out).expanduser())
    if folder.path.resolve() == trace.home.path.resolve():
        folder = trace.home
        _check_writable(folder, "Give another folder for the audit with --out (in Python, out=).")
    elif _holds_redacted(folder, trace):
        _check_writable(folder, "Choose another folder.")
    elif not _barely_begun(folder):
        check_output(folder.path)
    if check_results(trace, results_in(trace.home)) == "unsealed":
        # No seal ties this summary to the trace, and the attacks take far longer than this.
        check_summary(trace, verify(trace).digest)
    if trace.can_open:
        trace.recorder()  # Keys that cannot sign are refused now, and not after the attacks.
    return folder


def write_audit(
    trace: Trace, folder: RunFolder, content: Mapping[str, Any], accounts: Iterable[Any], report: bool
) -> dict[str, Any]:
    """Write audit.json, ledger.csv, their seal and perhaps the report. Returns the content of audit.json."""
    check_summary(trace, content["digest"])
    files = csv_bytes(COLUMNS, accounts), json_bytes({"format": AUDIT_FORMAT, **content})
    try:
        if folder != trace.home and not folder.trace.exists():
            redact(
                trace, folder.path
            )  # It has the key that checks the seal, and the messages that are cited.
        with uninterrupted():  # The files and their seal must agree.
            write_sealed(trace, audit_in(folder), files)
        written = read_json(folder.audit, AUDIT_FORMAT)
        if report and trace.home.summary.exists() and trace.home.details.exists():
            write_report(trace.home.path, folder.path)
        elif report:
            sections = [*audit_report.sections(written), *traffic.sections(trace)]
            write_document(folder.path, "Privacy audit", "From the trace alone", sections)
    except OSError as error:
        raise RunError(f"The audit could not be written: {error}. Mend that, and audit again.") from error
    return written


def _holds_redacted(folder: RunFolder, trace: Trace) -> bool:
    """Whether the folder has a redacted copy of this very trace, as an earlier audit leaves."""
    with suppress(WareyardError, OSError):
        held = Trace(folder.trace)
        return held.redacted and held.roster.run_id == trace.roster.run_id
    return False


def _barely_begun(folder: RunFolder) -> bool:
    """Whether all that is here is a copy of a trace whose writer was killed."""
    with suppress(OSError):
        return list(folder.path.iterdir()) == [partial_of(folder.trace)]
    return False


def _check_writable(folder: RunFolder, advice: str) -> None:
    for place in filter(Path.is_dir, (folder.path, folder.path / FIGURES_FOLDER)):
        try:
            tempfile.TemporaryFile(dir=place).close()
        except OSError as error:
            raise InputError(f"Cannot write to {place}: {error.strerror}. {advice}") from None

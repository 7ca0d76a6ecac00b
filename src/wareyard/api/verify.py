"""Verifies a folder's trace, and the results and the audit beside it."""

from pathlib import Path

from wareyard.api.results_check import check_audit, check_results, check_summary
from wareyard.errors import InputError
from wareyard.progress import shown
from wareyard.protocol.errors import TraceError
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.seals import Cover, results_in
from wareyard.protocol.trace.verify import verify

_RESULTS: dict[Cover, str] = {
    "absent": "There is no summary.json or details.json here, so no results were checked.",
    "unsealed": "Not covered: this run is older than seals, so an edit of summary.json or details.json may "
    "go unnoticed.",
    "signed": "summary.json and details.json are as the run wrote and signed them.",
}
_AUDIT: dict[Cover, str] = {
    "absent": "There is no audit here.",
    "unsealed": "Not covered: audit.json and ledger.csv have no seal, so an edit may go unnoticed. "
    "Auditing again seals them.",
    "unsigned": "audit.json and ledger.csv match their seal. Not covered: that audit had no keys to sign "
    "with, so anyone could have written both files and the seal. To be sure of it, audit again.",
    "signed": "audit.json and ledger.csv are as an audit with the run's keys wrote and signed them.",
}


def verify_run(path: Path) -> str:
    """Say what was checked and what is not covered, or raise `TraceError` with the first fault."""
    trace = Trace(path)
    with shown() as progress:
        progress.stage("Checking messages")
        verified = verify(trace, progress.advance)
    lines = [
        f"The trace verifies: {verified.messages:,} messages among {len(trace.roster.members):,} parties, "
        f"and {verified.refusals:,} refusals.",
        "The chain is whole and closed, and every accepted message is signed and keeps the rules.",
    ]
    if trace.redacted:
        lines.append("It is redacted, so it has no payloads to check.")
    elif verified.digest is None:
        lines.append("The sealed payloads are intact. Without the keys, they were not opened.")
    else:
        lines.append(f"Every accepted payload opens and is valid. Digest {verified.digest}")
    try:
        results = check_results(trace, results_in(trace.home))
        check_summary(trace, verified.digest)
        audit = check_audit(trace, verified.digest)
    except InputError as error:  # A damaged file is a fault that was found, and no mistake of the caller's.
        raise TraceError(str(error)) from None
    lines.append(_RESULTS[results])
    if results == "unsealed" and trace.home.summary.exists():
        compared = "digest and traffic.bytes were" if verified.digest else "traffic.bytes was"
        lines.append(f"Only the summary's {compared} compared with the trace.")
    lines.append(_AUDIT[audit])
    if trace.home.report.exists():
        lines.append("report.html and figures/ are never covered. An audit draws them again.")
    return "\n".join([*lines, f"Run id {trace.roster.run_id.hex()}"])

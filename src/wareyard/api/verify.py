"""Verifies a folder's trace, and that its summary is that trace's."""

from pathlib import Path

from wareyard.errors import InputError
from wareyard.folders import SUMMARY_FORMAT, RunFolder, read_json
from wareyard.progress import shown
from wareyard.protocol.errors import TraceError
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.verify import verify


def verify_run(path: Path) -> str:
    """Say what was checked, or raise `TraceError` with the place of the first fault."""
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
    summary = RunFolder(path).summary
    if summary.exists():
        _check_summary(summary, verified.digest, sum(entry.bytes for entry in trace.messages()))
    return "\n".join(lines)


def _check_summary(path: Path, digest: str | None, traffic: int) -> None:
    try:
        summary = read_json(path, SUMMARY_FORMAT)
    except InputError as error:
        raise TraceError(str(error)) from None
    counted = summary.get("traffic")
    if digest is not None and summary.get("digest") != digest:
        raise TraceError(f"The digest in {path} is not that of the trace, which is {digest}.")
    if not isinstance(counted, dict) or counted.get("bytes") != traffic:
        raise TraceError(f"traffic.bytes in {path} is not that of the trace, which is {traffic}.")

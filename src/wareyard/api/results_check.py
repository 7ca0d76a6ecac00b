"""Checks that the results and the audit in a run's folder are those of its trace."""

from pathlib import Path
from typing import Any

from wareyard.folders import AUDIT_FORMAT, SUMMARY_FORMAT, read_json
from wareyard.protocol.errors import TraceError
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.seals import Cover, SealedFiles, audit_in, check_seal
from wareyard.report.page import check_drawable


def check_results(trace: Trace, results: SealedFiles) -> Cover:
    """By their seal or, in an older run, by whether a report can be made of them."""
    cover = check_seal(trace, results)
    if cover == "unsealed" and all(path.exists() for path in results.files):
        check_drawable(trace)
    return cover


def check_summary(trace: Trace, digest: str | None) -> None:
    """Compare a summary, if there is one, with the trace. `digest` is None if that cannot be opened."""
    path = trace.home.summary
    if not path.exists():
        return
    summary = read_json(path, SUMMARY_FORMAT)
    _check_digest(path, summary, digest)
    counted, traffic = summary.get("traffic"), sum(entry.bytes for entry in trace.messages())
    if not isinstance(counted, dict) or counted.get("bytes") != traffic:
        raise TraceError(f"traffic.bytes in {path} is not that of the trace, which is {traffic}.")


def check_audit(trace: Trace, digest: str | None) -> Cover:
    sealed, path = audit_in(trace.home), trace.home.audit
    cover = check_seal(trace, sealed)
    if path.exists():
        audit = read_json(path, AUDIT_FORMAT)
        # Only an audit that had the keys knows the digest, and such a one is signed.
        if audit.get("digest") is not None:
            if cover == "unsigned":
                raise sealed.fault(f"{path} was made with the run's keys, but its seal is not signed.")
            _check_digest(path, audit, digest)
    return cover


def _check_digest(path: Path, content: dict[str, Any], digest: str | None) -> None:
    if digest is not None and content.get("digest") != digest:
        raise TraceError(f"The digest in {path} is not that of the trace, which is {digest}.")

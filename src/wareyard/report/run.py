"""All that a report may know about a run: what is in its folder, and nothing from private/."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wareyard.protocol.trace.reader import Trace


@dataclass(frozen=True)
class Run:
    """`audit` is audit.json, once the run has been audited."""

    folder: Path
    summary: dict[str, Any]
    details: dict[str, Any]
    audit: dict[str, Any] | None
    trace: Trace

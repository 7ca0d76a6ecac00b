"""A copy of a trace that can be shared: who, when, kind and size, and nothing of any payload."""

import tempfile
from pathlib import Path

from wareyard.errors import InputError
from wareyard.folders import RunFolder
from wareyard.protocol.trace import records
from wareyard.protocol.trace.reader import Trace


def redact(trace: Trace, out: Path) -> None:
    """Write `out/trace`. Dropping the tails leaves the chain and every signature whole."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Choose a new folder for the redacted trace.")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        partial = RunFolder(Path(scratch)).trace
        partial.mkdir()
        with (partial / records.RECORDS_FILE).open("wb") as file:
            file.write(records.PREAMBLE.pack(records.MAGIC, trace.format, 1))
            for frame in trace.frames():
                file.write(records.frame(frame.encoded, frame.chain))
        partial.rename(RunFolder(out).trace)

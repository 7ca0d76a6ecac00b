"""A copy of a trace that can be shared: who, when, kind and size, and nothing of any payload."""

import shutil
from pathlib import Path

from wareyard.errors import InputError
from wareyard.folders import RunFolder, partial_of
from wareyard.protocol.trace import records
from wareyard.protocol.trace.reader import Trace


def redact(trace: Trace, out: Path) -> None:
    """Write `out/trace`. Dropping the tails leaves the chain and every signature whole."""
    partial = partial_of(RunFolder(out).trace)
    if out.exists() and (not out.is_dir() or any(entry != partial for entry in out.iterdir())):
        raise InputError(f"{out} already exists. Choose a new folder for the redacted trace.")
    shutil.rmtree(partial, ignore_errors=True)  # A killed redaction left it.
    partial.mkdir(parents=True)
    try:
        with (partial / records.RECORDS_FILE).open("wb") as file:
            file.write(records.PREAMBLE.pack(records.MAGIC, trace.format, 1))
            for frame in trace.frames():
                file.write(records.frame(frame.encoded, frame.chain))
        partial.rename(RunFolder(out).trace)
    finally:
        shutil.rmtree(partial, ignore_errors=True)

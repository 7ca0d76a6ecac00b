"""A copy of a trace that can be shared: who, when, kind and size, and nothing of any payload."""

import shutil
from itertools import groupby
from operator import attrgetter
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
        (partial / records.RECORDS_FILE).write_bytes(records.PREAMBLE.pack(records.MAGIC, trace.format, 1))
        if trace.format > records.LAST_SINGLE_CHAIN:
            for lane in range(len(trace.roster.lanes)):
                (partial / records.lane_folder(lane)).mkdir()
                (partial / records.lane_folder(lane) / records.RECORDS_FILE).touch()
        for name, frames in groupby(trace.frames(), attrgetter("file")):
            with (partial / name).open("ab") as file:
                file.writelines(records.frame(frame.encoded, frame.chain) for frame in frames)
        partial.rename(RunFolder(out).trace)
    finally:
        shutil.rmtree(partial, ignore_errors=True)

"""The run folder: where each file lives, and how to write one without leaving it half done."""

import os
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from wareyard.errors import InputError
from wareyard.escaping import escaped_json

SUMMARY_FORMAT = 1
DETAILS_FORMAT = 1
AUDIT_FORMAT = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def details(self) -> Path:
        """What the report draws, beyond the summary and the trace."""
        return self.path / "details.json"

    @property
    def audit(self) -> Path:
        return self.path / "audit.json"

    @property
    def ledger(self) -> Path:
        return self.path / "ledger.csv"

    @property
    def results_seal(self) -> Path:
        """Ties the summary and the details to the trace."""
        return self.path / "results.seal"

    @property
    def audit_seal(self) -> Path:
        """Ties the audit and the ledger to the trace."""
        return self.path / "audit.seal"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def trace(self) -> Path:
        return self.path / "trace"

    @property
    def private(self) -> Path:
        """What opens the trace or regenerates the run. Only its owner can read it."""
        return self.path / "private"

    @property
    def keys(self) -> Path:
        return self.private / "keys"

    @property
    def market(self) -> Path:
        """The market as the run's own method left it. Its models and specifications are not sealed."""
        return self.private / "market.sqlite"

    @property
    def loaded_market(self) -> Path:
        """A copy of the market that `market.load` named, as the run found it."""
        return self.private / "loaded.sqlite"

    @property
    def checkpoints(self) -> Path:
        """Only until the run has its summary."""
        return self.private / "checkpoints"

    @property
    def split(self) -> Path:
        """Which rows of the data each party of a market held."""
        return self.private / "split.npz"

    @property
    def predictions(self) -> Path:
        """The users' labels, and each method's predictions for them."""
        return self.private / "predictions.npz"

    @property
    def scenario(self) -> Path:
        """The scenario with every setting resolved, and where its data was found."""
        return self.private / "scenario.json"


def within_reach(path: Path) -> bool:
    """Whether it exists. What lies in a folder that only another user may enter counts as missing."""
    with suppress(PermissionError):
        return path.exists()
    return False


def partial_of(path: Path) -> Path:
    """Where something is written before it gets its name."""
    return path.with_name(f".{path.name}.partial")


def clear_partials(folder: Path) -> None:
    """Remove the files that a killed job left half written. The caller holds the folder's lock."""
    for partial in folder.rglob(".*.partial"):
        if partial.is_file():
            partial.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes, mode: int = 0o666, durable: bool = False) -> None:
    """Replace a file in one step, so that a reader finds the old content or the new.

    A `durable` file also outlasts a power cut that comes after the call.
    """
    partial = partial_of(path)
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
        if durable:
            sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        sync(path.parent)


def sync(path: Path) -> None:
    """Wait until a file's content, or the names in a folder, are on disk."""
    folder = path.is_dir()
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError) if folder else nullcontext():
        descriptor = os.open(path, os.O_RDONLY if folder else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json_bytes(value))


def json_bytes(value: Any) -> bytes:
    """Strict JSON: a number that is not finite becomes null."""
    encoded = msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
    return escaped_json(msgspec.json.format(encoded, indent=1)) + b"\n"


def read_json(path: Path, newest: int) -> dict[str, Any]:
    """Read one of our JSON files, whose `format` must be one that this release knows."""
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    if content.get("format") not in range(1, newest + 1):
        raise InputError(
            f"{path} has format {content.get('format')!r}, and this wareyard reads formats up to {newest}."
        )
    return content

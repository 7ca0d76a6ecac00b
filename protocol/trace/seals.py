"""Seals, which tie a run's results and its audit to its trace.

A seal is JSON: the run's id, the SHA-256 of each file, and the recorder's signature over both.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from wareyard.errors import InputError
from wareyard.folders import RunFolder, read_json, write_json, write_whole
from wareyard.protocol.errors import TraceError
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.wire.keys import is_signed

SEAL_FORMAT = 1

# What vouches for some files. Only those beside a trace of format 1 may be unsealed.
Cover: TypeAlias = Literal["absent", "unsealed", "unsigned", "signed"]


class SealedFiles(NamedTuple):
    """Files that are written together. The last one's presence says that their job is complete."""

    seal: Path
    files: tuple[Path, ...]
    remedy: str

    def fault(self, what: str) -> TraceError:
        return TraceError(f"{what} {self.remedy}")


def results_in(folder: RunFolder) -> SealedFiles:
    remedy = "Repeat the run's command with --resume to write its results again."
    return SealedFiles(folder.results_seal, (folder.details, folder.summary), remedy)


def audit_in(folder: RunFolder) -> SealedFiles:
    return SealedFiles(folder.audit_seal, (folder.ledger, folder.audit), "Audit the run again.")


class _Seal(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    run: str
    files: dict[str, str]
    signature: bytes | None

    def statement(self) -> bytes:
        """Longer than a chain's hash, which is all else that the recorder signs."""
        return msgspec.msgpack.encode(("wareyard seal", self.format, self.run, sorted(self.files.items())))


def write_sealed(trace: Trace, sealed: SealedFiles, contents: Sequence[bytes]) -> None:
    """Write the files and their seal, which is signed if the trace's keys are at hand."""
    files = dict(zip(sealed.files, contents, strict=True))
    # Of what is in memory, so that nothing that was found on disk is ever signed.
    hashes = {path.name: hashlib.sha256(content).hexdigest() for path, content in files.items()}
    seal = _Seal(SEAL_FORMAT, trace.roster.run_id.hex(), hashes, None)
    if trace.can_open:
        seal.signature = trace.recorder().sign(seal.statement())
    write_json(sealed.seal, seal)
    for path, content in files.items():
        write_whole(path, content)


def check_seal(trace: Trace, sealed: SealedFiles) -> Cover:
    """Raise `TraceError` unless the files are as they were sealed, or need no seal."""
    if not sealed.seal.exists():
        found = [path.name for path in sealed.files if path.exists()]
        if found and trace.format > 1:
            raise sealed.fault(f"{sealed.seal} is missing, so nothing vouches for {' and '.join(found)}.")
        return "unsealed" if found else "absent"
    seal = _read(sealed)
    if seal.run != trace.roster.run_id.hex():
        raise sealed.fault(f"{sealed.seal} is another run's.")
    if seal.signature is None:
        # Results are never written without the keys, and an audit only where there are none.
        if trace.can_open or sealed.seal != RunFolder(sealed.seal.parent).audit_seal:
            raise sealed.fault(f"{sealed.seal} is not signed.")
    elif not is_signed(trace.roster.opening.recorder_key, seal.signature, seal.statement()):
        raise sealed.fault(f"{sealed.seal} was changed: its signature is not that of the run's recorder.")
    if set(seal.files) != {path.name for path in sealed.files}:
        raise sealed.fault(f"{sealed.seal} is the seal of other files.")
    for path in sealed.files:
        try:
            with path.open("rb") as file:
                held = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise sealed.fault(f"Cannot read {path}, which is sealed: {error.strerror}.") from None
        if held != seal.files[path.name]:
            raise sealed.fault(f"{path} is not the file that was sealed: it was edited, damaged or replaced.")
    return "unsigned" if seal.signature is None else "signed"


def is_sealed(trace: Trace, sealed: SealedFiles) -> bool:
    """Whether the files have a seal, and it holds."""
    try:
        return check_seal(trace, sealed) in ("signed", "unsigned")
    except TraceError:
        return False


def _read(sealed: SealedFiles) -> _Seal:
    try:
        return msgspec.convert(read_json(sealed.seal, SEAL_FORMAT), _Seal)
    except InputError as error:
        raise sealed.fault(str(error)) from None
    except msgspec.ValidationError as error:
        raise sealed.fault(f"{sealed.seal} is damaged: {error}.") from None

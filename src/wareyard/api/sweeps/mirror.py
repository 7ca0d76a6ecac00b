"""Copies files between a sweep's folder and a worker that cannot see it, a piece at a time."""

import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from wareyard.errors import InputError

PIECE_BYTES = 8 * 2**20


class Entry(NamedTuple):
    """A file or a folder, by its path from some root. `mode` keeps what is private so."""

    path: str
    mode: int
    size: int
    changed: int


class Piece(NamedTuple):
    entry: Entry
    start: int
    data: bytes


def entries(root: Path, top: Path) -> list[Entry]:
    """`top` and all that is in it, each folder before its content."""
    found = ((path, path.stat()) for path in [top, *sorted(top.rglob("*"))])
    return [
        Entry(path.relative_to(root).as_posix(), about.st_mode, about.st_size, about.st_mtime_ns)
        for path, about in found
    ]


def parcels(wanted: Iterable[Entry]) -> Iterator[list[tuple[Entry, int]]]:
    """Each piece's file and start, in groups that are worth a call and are small enough for one."""
    parcel: list[tuple[Entry, int]] = []
    size = 0
    for entry in wanted:
        for start in range(0, max(entry.size, 1), PIECE_BYTES):
            length = min(entry.size - start, PIECE_BYTES)
            if size + length > PIECE_BYTES:
                yield parcel
                parcel, size = [], 0
            parcel.append((entry, start))
            size += length
    if parcel:
        yield parcel


def read_pieces(root: Path, parcel: Iterable[tuple[Entry, int]]) -> list[Piece]:
    pieces = []
    for entry, start in parcel:
        data = b""
        if not stat.S_ISDIR(entry.mode):
            with (root / entry.path).open("rb") as file:
                file.seek(start)
                data = file.read(PIECE_BYTES)
        pieces.append(Piece(entry, start, data))
    return pieces


def write_pieces(root: Path, pieces: Iterable[Piece]) -> None:
    """A file's pieces come in order."""
    for entry, start, data in pieces:
        name = PurePosixPath(entry.path)
        if name.is_absolute() or ".." in name.parts:
            raise InputError(f"{entry.path!r} lies outside the sweep's folder.")
        path, mode = root / name, entry.mode & 0o777
        if stat.S_ISDIR(entry.mode):
            path.mkdir(mode, parents=True, exist_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode)
        with path.open("ab" if start else "wb") as file:
            file.write(data)


class Scratch:
    """A folder that only its owner can enter, and that is removed however this process ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="wareyard-sweep-"))
        # Ray ends a worker's children and its process group with it, so the watcher is in neither.
        watch = 'exec 3<&0; { read -r _ <&3; rm -rf "$0"; } &'
        self._watcher = subprocess.Popen(
            ["sh", "-c", watch, self.path], stdin=subprocess.PIPE, start_new_session=True
        )
        self._watcher.wait()

"""Encodings on disk, by the hash of what was encoded. They are as sensitive as the rows themselves.

Other seeds, splits and file names reuse them. Each file's name begins as its encoder's hash does.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wareyard.errors import InputError

FORMAT = 1
_SECONDS_TO_WAIT = 600  # for another process's write


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "wareyard")
    return Path(os.environ.get("WAREYARD_CACHE") or usual).expanduser() / f"encodings-{FORMAT}"


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: bytes) -> bytes | None:
        """A damaged encoding counts as missing."""
        row = self._database.execute("SELECT vector, crc FROM encodings WHERE key = ?", (key,)).fetchone()
        return row[0] if row and isinstance(row[0], bytes) and zlib.crc32(key + row[0]) == row[1] else None

    def put(self, encodings: Iterable[tuple[bytes, bytes]]) -> None:
        """All of them or none."""
        rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in encodings]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO encodings VALUES (?, ?, ?)", rows)


@contextmanager
def open_store(name: str) -> Iterator[Store]:
    path = cache_folder() / f"{name}.sqlite"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # Closing a file would drop the locks that this process has on it.
            path.touch(mode=0o600)
    except OSError as error:
        raise InputError(
            f"Cannot keep encodings in {path.parent}: {error.strerror}. Set WAREYARD_CACHE to another folder."
        ) from None
    try:
        with closing(sqlite3.connect(path, timeout=_SECONDS_TO_WAIT)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS encodings (key BLOB PRIMARY KEY, vector BLOB, crc INT)"
            )
            yield Store(database)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot keep encodings in {path}: {error}. Delete that file, or set WAREYARD_CACHE."
        ) from None

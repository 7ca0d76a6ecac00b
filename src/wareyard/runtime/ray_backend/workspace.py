"""The temporary folder of a Ray that wareyard starts. Neither it nor that Ray outlives the driver."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from wareyard.runtime.ray_backend import reaper
from wareyard.signals import uninterrupted

# Ray's sockets live under its temporary folder, and a socket's path may have about 100 bytes.
_LONGEST_TEMP_PATH = 20
_PREFIX = "wy"
# The driver holds the lock while it lives, and writes the label only once it does.
_LOCK, _LABEL = "lock", "made-by-wareyard"


@contextmanager
def workspace() -> Iterator[Path]:
    """A folder that only its owner can enter. Afterwards, the processes that are marked with it are ended."""
    parent = _short_temp()
    _clear_abandoned(parent)
    stack = ExitStack()
    try:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        watcher = stack.enter_context(_start_reaper(folder))
        stack.callback(watcher.kill)
        stack.callback(reaper.reap, str(folder))
        stack.enter_context(FileLock(folder / _LOCK))
        (folder / _LABEL).touch()
        yield folder
    finally:
        with uninterrupted():
            stack.close()


def _short_temp() -> Path:
    temp = tempfile.gettempdir()
    return Path(temp if len(os.fsencode(temp)) <= _LONGEST_TEMP_PATH or not Path("/tmp").is_dir() else "/tmp")


def _start_reaper(folder: Path) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that it survives a signal to the driver's process group."""
    return subprocess.Popen(
        [sys.executable, "-P", reaper.__file__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _clear_abandoned(parent: Path) -> None:
    """Clear up after this user's drivers that were killed together with their reapers."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # A lock that is held raises one too.
            if _is_ours(folder):
                with FileLock(folder / _LOCK, blocking=False):
                    reaper.reap(str(folder))


def _is_ours(folder: Path) -> bool:
    owned = not hasattr(os, "getuid") or folder.lstat().st_uid == os.getuid()
    return owned and not folder.is_symlink() and (folder / _LABEL).is_file()

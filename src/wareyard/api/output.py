"""Choosing the folder that a job writes to."""

import itertools
from pathlib import Path

from wareyard.errors import InputError

DEFAULT_PARENT = Path("runs")


def check_output(out: str | Path | None) -> None:
    """Refuse a folder that holds anything, before any work is done."""
    if out is None:
        return
    path = Path(out).expanduser()
    try:
        taken = path.exists() and (not path.is_dir() or any(path.iterdir()))
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
    if taken:
        raise InputError(
            f"{path} already exists, and is never overwritten. Remove it, or choose another folder."
        )


def claim_output(out: str | Path | None, name: str) -> Path:
    """Make the folder. Without `out`, it is the first free one of runs/NAME, runs/NAME-2, and so on."""
    check_output(out)
    path = DEFAULT_PARENT / name if out is None else Path(out).expanduser()
    try:
        for attempt in itertools.count(2):
            try:
                path.mkdir(parents=True, exist_ok=out is not None)
                break
            except FileExistsError:
                if out is not None or not DEFAULT_PARENT.is_dir():
                    raise
                path = DEFAULT_PARENT / f"{name}-{attempt}"
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
    return path

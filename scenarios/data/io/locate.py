"""Finds the files that `data.path` names."""

import glob
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from wareyard.errors import InputError, suggest
from wareyard.scenarios.config.files import BUNDLED
from wareyard.scenarios.data.io.unpack import PACKED
from wareyard.scenarios.data.notes import quote

LEVELS_BELOW = 3
DEBIAN = Path("/usr/share/datasets/fashion-mnist")


def locate(pattern: str, folders: Sequence[Path]) -> list[Path]:
    """The files or folders that match, packed or not: in a folder itself, or else in one place below it."""
    path = Path(os.path.expanduser(pattern.replace("\\", "/")))  # noqa: PTH111  (pathlib's raises on "~name.csv")
    # Installed data answers only to its own name: a user's *.csv must never find it.
    bundled = [BUNDLED] if pattern in (file.name for file in BUNDLED.iterdir()) else []
    places = [(folder, 0) for folder in (*folders, *bundled)]
    places += [(folder, level) for level in range(1, LEVELS_BELOW + 1) for folder in folders]
    places += [(DEBIAN, 0)] if "idx3-ubyte" in pattern else []
    if path.is_absolute():
        places = [(Path(path.anchor), 0)]
    for folder, level in places:
        found = {home: matches for home in _below(folder, level) if (matches := _matches(home, path))}
        if len(found) > 1:
            raise InputError(
                f"data.path: {quote(pattern)} is in several folders: {', '.join(map(str, found))}. "
                "Point --data at one of them."
            )
        if found:
            return found.popitem()[1]
    nearby = [
        entry.name for folder in folders for entry in islice((folder / path.parent).glob("[!.]*"), 1000)
    ]
    hint = f" {suggest(path.name, nearby)}" if nearby else ""
    if path.is_absolute():
        raise InputError(f"There is no file {pattern!r}.{hint}")
    raise InputError(
        f"data.path: found no {pattern!r} in or below {' or '.join(map(str, dict.fromkeys(folders)))}.{hint} "
        "--data DIR names the folder that holds the data."
    )


def _below(folder: Path, level: int) -> Iterator[Path]:
    if not level:
        return iter([folder])
    return (folder / name for name in sorted(glob.glob("*/" * level, root_dir=folder)))  # noqa: PTH207


def _matches(folder: Path, path: Path) -> list[Path]:
    """Each match once, in the first packing in which it exists."""
    bare = str(path).removesuffix(path.suffix) if path.suffix in PACKED else str(path)
    found: dict[str, Path] = {}
    for name in dict.fromkeys([str(path), bare, *(bare + suffix for suffix in PACKED)]):
        # A name that exists is meant literally, even with brackets in it.
        for pattern in (glob.escape(name), name):
            if matches := glob.glob(pattern, root_dir=folder, recursive=True):  # noqa: PTH207
                for match in (Path(m) for m in matches if not Path(m).name.startswith("~$")):  # Excel's locks
                    found.setdefault(
                        str(match.with_suffix("") if match.suffix in PACKED else match), folder / match
                    )
                break
    return [found[name] for name in sorted(found)]

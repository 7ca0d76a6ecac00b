"""Finds the files that `data.path` names."""

import glob
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from wareyard.errors import InputError, suggest
from wareyard.scenarios.data.notes import quote, some
from wareyard.scenarios.data.unpack import PACKED

LEVELS_BELOW = 3
# Sought last, and not below: the data that ships with wareyard, and Debian's data set packages.
INSTALLED = (Path(__file__).parent.parent / "bundled", Path("/usr/share/datasets/fashion-mnist"))


def locate(pattern: str, folders: Sequence[Path]) -> list[Path]:
    """The files or folders that match, packed or not: in a folder itself, or else in one place below it."""
    path = Path(pattern.replace("\\", "/")).expanduser()
    if path.is_absolute():
        places = [(Path(path.anchor), 0)]
        path = path.relative_to(path.anchor)
    else:
        places = [(folder, level) for level in range(LEVELS_BELOW + 1) for folder in folders]
        places += [(folder, 0) for folder in INSTALLED]
    for folder, level in places:
        found = {home: matches for home in _below(folder, level) if (matches := _matches(home, path))}
        if len(found) > 1:
            raise InputError(
                f"data.path: {quote(pattern)} is in several folders: {', '.join(map(str, found))}. "
                "Point --data at one of them."
            )
        if found:
            return found.popitem()[1]
    searched = [folder for folder, level in places if not level and folder not in INSTALLED]
    nearby = [
        entry.name for folder in searched for entry in islice((folder / path.parent).glob("[!.]*"), 1000)
    ]
    hint = f" {suggest(path.name, nearby)}" if nearby else ""
    raise InputError(
        f"data.path: found no {pattern!r} in or below {some(map(str, searched))}.{hint} "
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
                for match in map(Path, matches):
                    found.setdefault(
                        str(match.with_suffix("") if match.suffix in PACKED else match), folder / match
                    )
                break
    return [found[name] for name in sorted(found)]

"""Which of the files under one entry of `data.path` are meant."""

import glob
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from wareyard.errors import InputError, suggest
from wareyard.scenarios.data.io.locate import locate
from wareyard.scenarios.data.io.unpack import Allowance, InputFile, entries
from wareyard.scenarios.data.notes import Note, ignored_files, quote, some

TABLE = re.compile(r"\.(csv|tsv|tab|psv|parquet|pq|xlsx|xlsm|xls|npz|npy)")
TEXT = re.compile(r"\.(txt|dat|data)")
PLAIN = re.compile(r"(\.\d+)?")  # no ending, or a number
ABOUT = re.compile(r"(read_?me|licen[cs]e|copying|citation|changelog)\b", re.IGNORECASE)


class Choice(NamedTuple):
    """`members` is what follows the name of a zip, as in `tables.zip/2024/*.csv`."""

    paths: list[Path]
    members: str | None = None

    def files(self, allowance: Allowance) -> list[InputFile]:
        found = [entry for path in self.paths for entry in entries(path, allowance)]
        if self.members is None:
            return found
        named = [
            entry
            for path in self.paths
            # As in `entries`, a folder with its zip's name counts for nothing.
            for wanted in [re.sub(r"([^/]+)\.zip/(\1/)?", r"\1/", f"{path.name}/{self.members}", flags=re.I)]
            for entry in found
            if any(
                fnmatchcase("/".join(("", *entry.origin, *place.parts, "")), f"*/{pattern}/*")
                for place in (entry.path, entry.bare)
                for pattern in (wanted, glob.escape(wanted))
            )
        ]
        if not named:
            advice = suggest(self.members, [str(entry.path) for entry in found])
            raise InputError(
                f"data.path: {quote(self.paths[0].name)} holds no {quote(self.members)}. {advice}"
            )
        return once(named)


def choose(pattern: str, folders: Sequence[Path]) -> Choice:
    if inside := re.fullmatch(r"(.*?\.zip)/(.*[^/])/*", pattern.replace("\\", "/"), re.IGNORECASE):
        archives = locate(inside[1], folders)
        if all(path.is_file() for path in archives):
            return Choice(archives, inside[2])
    return Choice(locate(pattern, folders))


def once(found: list[InputFile]) -> list[InputFile]:
    """A file that lies beside its own compressed copy counts once."""
    return list({(entry.origin, entry.bare): entry for entry in found}.values())


def tables_among(found: list[InputFile], notes: list[Note]) -> list[InputFile]:
    """A single file, whatever it is. Of several, those with a table's ending, and any that begin alike."""
    if len(found) == 1:
        return found
    files = [e for e in found if TABLE.fullmatch(e.bare.suffix.lower()) or not ABOUT.match(e.name)]
    tables, text, plain = (
        [e for e in files if p.fullmatch(e.bare.suffix.lower())] for p in (TABLE, TEXT, PLAIN)
    )
    chosen = tables or max(text, plain, key=len) or [entry for entry in files if not entry.origin]
    if not chosen:
        raise InputError(
            f"data.path holds no table and no images, only {some(e.name for e in found) or 'folders'}."
        )
    taken = set(chosen)
    if others := [entry for entry in (*text, *plain) if entry not in taken]:
        header, stems = _first_line(chosen[0]), {(e.origin, e.bare.with_suffix("")) for e in chosen}
        taken |= {
            e for e in others if (e.origin, e.bare.with_suffix("")) not in stems and _first_line(e) == header
        }
    if ignored := [entry.name for entry in found if entry not in taken]:
        notes.append(ignored_files(ignored, "of other kinds"))
    return [entry for entry in found if entry in taken]


def _first_line(entry: InputFile) -> list[bytes]:
    return entry.read()[:4096].splitlines()[:1]

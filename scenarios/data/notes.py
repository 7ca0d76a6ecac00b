"""Notes on how data was read, and the wording that they share with its errors."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self


class Private(NamedTuple):
    """A part of a note that has a cell's value or a file's name, and what a report says in its place."""

    text: str
    instead: str = ""


class Note(str):
    """A note in full, for whoever holds the data. `shareable` is the same without its private parts."""

    parts: tuple[str | Private, ...]

    def __new__(cls, *parts: str | Private) -> Self:
        note = super().__new__(cls, "".join(p.text if isinstance(p, Private) else p for p in parts))
        note.parts = parts
        return note

    @property
    def shareable(self) -> str:
        return "".join(part.instead if isinstance(part, Private) else part for part in self.parts)


def about_file(name: str, *rest: str | Private) -> Note:
    """A note that begins with a file's name."""
    return Note(Private(quote(name), "A file"), *rest)


def ignored_files(names: Sequence[str], why: str) -> Note:
    return Note(f"Ignored {count(len(names), 'file')} {why}", Private(f": {some(names)}"), ".")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quote(text: str) -> str:
    """A user's text, short and with control characters spelled out."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def some(names: Iterable[str], most: int = 8) -> str:
    everything = list(names)
    more = f" and {len(everything) - most:,} more" if len(everything) > most else ""
    return ", ".join(map(quote, everything[:most])) + more


def first_few(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers[:5])) + (", ..." if len(numbers) > 5 else "")

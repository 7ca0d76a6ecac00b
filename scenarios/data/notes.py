"""Wording shared by the notes and errors about data."""

from collections.abc import Iterable, Sequence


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

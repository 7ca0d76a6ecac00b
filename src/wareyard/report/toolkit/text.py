"""Numbers and names as people read them."""

import math
from collections.abc import Sequence
from numbers import Integral

from wareyard.report.toolkit.blocks import Cell


def number(value: Cell) -> str:
    """Whole numbers in full, and others to four figures."""
    if isinstance(value, str):
        return value
    if value is None or not math.isfinite(value):
        return "–"
    if isinstance(value, Integral) or 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def measured(value: float) -> str:
    """To four figures, zeros included, so that 10.00 does not look rounder than 10.17."""
    return f"{value:#.4g}" if 1e-4 <= abs(value) < 999.95 else number(value)


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1:,} others"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def in_bytes(count: float) -> str:
    return counted(round(count), "bytes")


def size(count: float) -> str:
    """Bytes, in powers of 1,000. A page keeps to one unit, and so uses `in_bytes`."""
    for unit in ("B", "KB", "MB", "GB"):
        if abs(count) < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def percent(share: float) -> str:
    return f"{round(100 * share, 6):.4g}%"


def points(difference: float) -> str:
    """A difference of two shares, in percentage points."""
    return f"{round(100 * difference, 6):.4g}"


def printable(text: str) -> str:
    """Marks the characters that XML forbids, or that would reorder the text around them."""
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(char: str) -> str:
    if char.isprintable() or char in "\u200c\u200d":  # Persian and Indic words need the two joiners.
        return char
    return " " if char.isspace() else "\ufffd"


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - (length + 1) // 2 :]}"

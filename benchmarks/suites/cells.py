"""Cells for tables that are too wide for spaces."""

from collections.abc import Sequence

from benchmarks.figures.markdown import spread


def tight(values: Sequence[float], digits: int = 1) -> str:
    """The mean and the standard deviation."""
    return spread(values, digits).replace(" ", "")


def percent(shares: Sequence[float]) -> str:
    return tight([100 * share for share in shares])


def between(values: Sequence[float], form: str = ".1f") -> str:
    """The lowest and the highest, or one number if they read the same."""
    return " to ".join(dict.fromkeys(format(each, form) for each in (min(values), max(values))))

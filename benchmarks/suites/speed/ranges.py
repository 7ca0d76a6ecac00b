"""How this suite writes a figure that differs from one repeat to the next."""

from collections.abc import Sequence
from statistics import median


def ranged(values: Sequence[float], digits: int = 0) -> str:
    """The median, and in brackets the range if it shows at these digits."""
    return _with_range(median(values), values, digits)


def times_as_long(slow: Sequence[float], quick: Sequence[float]) -> float:
    return median(slow) / median(quick)


def ranged_ratio(above: Sequence[float], below: Sequence[float]) -> str:
    """The ratio of the medians, and the range of the ratios of the turns that were taken together."""
    turns = [a / b for a, b in zip(above, below, strict=True)]
    return _with_range(times_as_long(above, below), turns, 1)


def _with_range(middle: float, values: Sequence[float], digits: int) -> str:
    shown, low, high = (f"{each:,.{digits}f}" for each in (middle, min(values), max(values)))
    return shown if low == high else f"{shown} ({low}–{high})"

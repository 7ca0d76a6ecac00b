"""How the manual's tables write their numbers."""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from wareyard.report.toolkit import text


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The mean and the standard deviation."""
    return f"{fmean(values):,.{digits}f}" + (f"±{stdev(values):,.{digits}f}" if len(values) > 1 else "")


def percent(shares: Sequence[float]) -> str:
    return spread([100 * share for share in shares])


def between(values: Iterable[float], form: str = ".1f") -> str:
    """As in "4 to 7", or one number if the least and the greatest read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(format(each, form) for each in (ordered[0], ordered[-1])))


def listed(names: Sequence[str]) -> str:
    """All of them, as in "a, b and c"."""
    return text.listed(names, len(names)) or "none"

"""How this suite's blocks name data sets and write losses."""

from collections.abc import Iterable

from benchmarks.figures.markdown import listed

_NAMES = {"hapt": "HAPT", "m5": "M5"}


def title(data: str) -> str:
    return _NAMES.get(data, data.capitalize())


def titles(data: Iterable[str]) -> str:
    """Each data set once."""
    return listed([title(each) for each in dict.fromkeys(data)])


def number(loss: float, scale: float | None = None) -> str:
    """With the decimals that suit `scale`, or else the loss itself."""
    size = abs(loss if scale is None else scale)
    return f"{loss:z,.{0 if size >= 1000 else 2}f}"

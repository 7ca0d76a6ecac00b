"""What a report is made of. Every string in a block is shown as text, whoever wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Cell: TypeAlias = str | float | None


class Headline(NamedTuple):
    """One large number, with what it is and what to compare it with."""

    value: str
    label: str
    note: str = ""


@dataclass(frozen=True)
class Table:
    """The page shows the first rows, and figures/NAME.csv holds them all."""

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    folded: bool = False


@dataclass(frozen=True)
class Figure:
    """Saved as figures/NAME.svg, beside the CSV of the table that it was drawn from."""

    svg: str
    numbers: Table


@dataclass(frozen=True)
class Exchanges:
    """The viewer that draws any one exchange. `packed` is its data, from `report.exchanges`."""

    packed: str


# A string is a paragraph, and a list of strings is a list of points.
Block: TypeAlias = str | list[str] | Table | Figure | Exchanges


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    headlines: Sequence[Headline] = ()

"""What a report is made of. Every string in a block is shown as text, whoever wrote it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, TypeAlias

Cell: TypeAlias = str | float | None
# "percent" is a share from 0 to 1, and "points" a difference of two shares. Both are shown times 100.
Unit: TypeAlias = Literal["number", "count", "bytes", "percent", "points"]


class Link(NamedTuple):
    """`target` is an id in the page: a figure's or a table's name, or `message-N`."""

    text: str
    target: str


class Code(NamedTuple):
    """A command or an option, which no line break splits."""

    text: str


class Linked(str):
    """Text with links in it, for a paragraph, a point, a cell, a caption or any line of a card.

    It is its plain text anywhere else, such as in a CSV file. Formatting or joining it drops the links, so
    nest it: `Linked("See ", message_links([3, 8]), ".")`.
    """

    parts: tuple[str | Link | Code, ...]

    def __new__(cls, *parts: str | Link | Code) -> Self:
        flat = [each for part in parts for each in (part.parts if isinstance(part, Linked) else [part])]
        joined = super().__new__(cls, "".join(p if isinstance(p, str) else p.text for p in flat))
        joined.parts = tuple(flat)
        return joined


def links_to(kind: str, numbers: Sequence[int], separator: str = ", ") -> Linked:
    parts = [part for number in numbers for part in (separator, Link(str(number), f"{kind}-{number}"))]
    return Linked(*parts[1:])


def message_links(numbers: Sequence[int], separator: str = ", ") -> Linked:
    """Messages by their numbers in `wareyard trace`. Each link opens the diagram of its exchange."""
    return links_to("message", numbers, separator)


class Headline(NamedTuple):
    """A card: one large number, with what it is and what to compare it with.

    `tone` is a class for the style sheet. The page's own has "good", "bad" and "doubt".
    """

    value: str
    label: str
    note: str = ""
    tone: str = ""


@dataclass(frozen=True)
class Cards:
    """Headlines among a section's blocks, and not at its top."""

    headlines: Sequence[Headline]


@dataclass(frozen=True)
class Lead:
    """The answer, in large type. `tone` is as for a headline."""

    text: str
    tone: str = ""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Terms:
    """Names, each with a line that explains it."""

    name: str
    meanings: Mapping[str, str]


@dataclass(frozen=True)
class Table:
    """The page shows the first rows, and figures/NAME.csv holds them all.

    A column whose unit in `units` is "percent" or "points" holds shares. The page shows it times 100. The CSV
    has it so too, in a further column whose name ends in "(%)" or "(points)". If `shown` names columns, the
    page has only those, in that order.
    """

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    folded: bool = False
    units: Mapping[str, Unit] = field(default_factory=dict)
    shown: Sequence[str] = ()


def filled(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[str]:
    """The columns that are not empty throughout, for a table's `shown`."""
    return [name for at, name in enumerate(columns) if any(row[at] not in (None, "") for row in rows)]


@dataclass(frozen=True)
class Figure:
    """Saved as figures/NAME.svg, beside the CSV of the table that it was drawn from.

    `narrow` is the same figure drawn for a phone. Without it, a phone scrolls the figure sideways.
    """

    svg: str
    numbers: Table
    narrow: str = ""


@dataclass(frozen=True)
class Choice:
    """The reader picks one of the `options` by its name, and sees its blocks. It opens on the first."""

    name: str
    question: str
    options: Mapping[str, Sequence["Block"]]


@dataclass(frozen=True)
class Exchanges:
    """The viewer that draws any one exchange. `packed` is its data, from `report.exchanges`."""

    packed: str


@dataclass(frozen=True)
class CellViewer:
    """Shows the cell of a sweep that a link to `cell-N` names. `packed` is from `report.sweep_cells`."""

    packed: str


# A string is a paragraph, and a list of strings is a list of points.
Block: TypeAlias = (
    str | list[str] | Table | Figure | Cards | Lead | Heading | Terms | Choice | Exchanges | CellViewer
)


@dataclass(frozen=True)
class Section:
    """`style` names a style sheet in report/templates, without ".css". It is the section's class too."""

    title: str
    blocks: Sequence[Block]
    headlines: Sequence[Headline] = ()
    style: str = ""


def flattened(blocks: Sequence[Block]) -> Iterator[Block]:
    """The blocks, with those of every option in place of a choice."""
    for block in blocks:
        if isinstance(block, Choice):
            for option in block.options.values():
                yield from flattened(option)
        else:
            yield block

"""Tables on the terminal. Users' text stays text: it is never read as markup or as an escape sequence."""

import sys
from collections.abc import Sequence

from wareyard.escaping import escaped
from wareyard.progress import printable

_WIDTH_OF_A_PIPE = 1000


def one_line(text: str) -> str:
    return escaped(printable(text))


def print_table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """The first row holds the headings. Columns after the first `text_columns` are aligned right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(rows[0]):
        table.add_column(
            Text(one_line(heading)), justify="left" if position < text_columns else "right", overflow="fold"
        )
    for row in rows[1:]:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE).print(table)

"""Writes sections as one self-contained page, and each figure and table as a file of its own."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from wareyard import __version__
from wareyard.folders import write_whole
from wareyard.report.toolkit import text
from wareyard.report.toolkit.blocks import Figure, Section, Table
from wareyard.report.toolkit.spreadsheet import write_csv

REPORT_FILE, FIGURES_FOLDER = "report.html", "figures"
ROWS_SHOWN = 100

_TEMPLATES = Path(__file__).parents[1] / "templates"


def write_document(folder: Path, title: str, subtitle: str, sections: Sequence[Section]) -> Path:
    sections = [section for section in sections if section.blocks or section.headlines]
    _write_files(folder / FIGURES_FOLDER, sections)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": lambda cell: text.printable(text.number(cell)), "type": _type_name}
    script = (_TEMPLATES / "exchanges.js").read_text(encoding="utf-8")
    page = environment.get_template("report.html").render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        script=script,
        # The page's policy lets this one script run, and lets nothing be fetched.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        figures=FIGURES_FOLDER,
        rows_shown=ROWS_SHOWN,
        version=__version__,
    )
    write_whole(folder / REPORT_FILE, page.encode(errors="replace"))
    return folder / REPORT_FILE


def _type_name(block: object) -> str:
    return type(block).__name__


def _write_files(folder: Path, sections: Sequence[Section]) -> None:
    folder.mkdir(exist_ok=True)
    written: set[str] = set()
    for block in (block for section in sections for block in section.blocks):
        table = block.numbers if isinstance(block, Figure) else block
        if not isinstance(table, Table):
            continue
        if table.name in written or not table.name.replace("-", "").isalnum():
            raise ValueError(f"{table.name!r} is not a plain name that only one figure or table has")
        written.add(table.name)
        write_csv(folder / f"{table.name}.csv", table.columns, table.rows)
        if isinstance(block, Figure):
            write_whole(folder / f"{table.name}.svg", block.svg.encode())

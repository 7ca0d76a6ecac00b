"""Writes sections as one self-contained page, and each figure and table as a file of its own."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from wareyard import __version__
from wareyard.folders import write_whole
from wareyard.report.toolkit import text
from wareyard.report.toolkit.blocks import Block, CellViewer, Exchanges, Figure, Section, Table, flattened
from wareyard.report.toolkit.packing import pack
from wareyard.report.toolkit.spreadsheet import csv_bytes
from wareyard.report.toolkit.svg import IN_THE_DARK
from wareyard.report.toolkit.units import as_saved, as_shown

REPORT_FILE, FIGURES_FOLDER = "report.html", "figures"
ROWS_SHOWN = 100

_TEMPLATES = Path(__file__).parents[1] / "templates"
_SCRIPTS = {Exchanges: "exchanges.js", CellViewer: "cells.js"}


def write_document(folder: Path, title: str, subtitle: str, sections: Sequence[Section]) -> Path:
    sections = [section for section in sections if section.blocks or section.headlines]
    blocks = [block for section in sections for block in flattened(section.blocks)]
    files = _files(blocks)
    viewers = [name for kind, name in _SCRIPTS.items() if any(isinstance(block, kind) for block in blocks)]
    script = "".join(map(_read, ["page.js", *viewers]))
    sheets = dict.fromkeys(["report", *(section.style for section in sections if section.style)])
    page = (
        _environment()
        .get_template("report.html")
        .render(
            title=title,
            subtitle=subtitle,
            sections=sections,
            style="".join(_read(f"{sheet}.css") for sheet in sheets),
            in_the_dark=IN_THE_DARK,
            script=script,
            # The page's policy lets this one script run, and lets nothing be fetched.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            packed={name: pack(content) for name, content in files.items()},
            rows_shown=ROWS_SHOWN,
            version=__version__,
        )
    )
    (folder / FIGURES_FOLDER).mkdir(exist_ok=True)
    for name, content in files.items():
        write_whole(folder / FIGURES_FOLDER / name, content)
    write_whole(folder / REPORT_FILE, page.encode(errors="replace"))
    return folder / REPORT_FILE


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": lambda cell: text.printable(text.number(cell)),
        "type": lambda block: type(block).__name__,
        "as_shown": as_shown,
    }
    return environment


def _read(template: str) -> str:
    return (_TEMPLATES / template).read_text(encoding="utf-8")


def _files(blocks: Sequence[Block]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for block in blocks:
        table = block.numbers if isinstance(block, Figure) else block
        if not isinstance(table, Table):
            continue
        if f"{table.name}.csv" in files or not table.name.replace("-", "").isalnum():
            raise ValueError(f"{table.name!r} is not a plain name that only one figure or table has")
        files[f"{table.name}.csv"] = csv_bytes(*as_saved(table))
        if isinstance(block, Figure):
            files[f"{table.name}.svg"] = block.svg.encode()
    return files

"""Writes the figures into the manual, between `<!--figure:NAME-->` and `<!--/figure-->`.

A block may be a table on lines of its own, or a few words within a line. Markdown would take a line that
begins with a mark for HTML, so some word must come before such a mark.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.figures.cases import Figure, Suite
from wareyard.errors import InputError

BLOCK = re.compile(r"<!--figure:([\w-]+)-->(\n?).*?<!--/figure-->", re.S)


class Unmeasured(InputError):
    pass


class Values(dict):
    def __missing__(self, name: str) -> Any:
        raise Unmeasured(f"The case {name} has not been measured.")


def pages(root: Path) -> list[Path]:
    return [root / "README.md", *sorted((root / "docs").rglob("*.md"))]


def outdated(root: Path, suite: Suite, values: Mapping[str, Any]) -> dict[Path, str]:
    """What each page and picture should hold, where it holds something else."""
    values = Values(values)
    wanted = {page: _filled(page, suite.blocks, values) for page in pages(root)}
    shown = "".join(wanted.values())
    wanted |= {
        root / "docs" / name: draw(values)
        for name, draw in suite.pictures.items()
        if f"{Path(name).name})" in shown
    }
    return {
        path: text
        for path, text in wanted.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }


def _filled(page: Path, blocks: Mapping[str, Figure], values: Mapping[str, Any]) -> str:
    def block(found: re.Match) -> str:
        name, newline = found.groups()
        if name not in blocks:
            raise InputError(f"{page} has the figure {name}, which no suite makes.")
        # Without the empty line, a table would take the closing mark for one more row.
        return f"<!--figure:{name}-->{newline}{blocks[name](values)}{newline * 2}<!--/figure-->"

    return BLOCK.sub(block, page.read_text(encoding="utf-8"))

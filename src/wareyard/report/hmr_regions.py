"""HMR's decision regions: the class that each predictor gives at each place of a plane."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from wareyard.base import Ints
from wareyard.report.toolkit import text
from wareyard.report.toolkit.blocks import Figure, Section, Table
from wareyard.report.toolkit.svg import NARROW, WIDTH, Sheet, colour, text_width

_GAP, _TITLE = 16, 26
_MOST_IN_LEGEND = 40
_ROOM_FOR_A_NAME = 10  # pixels from its middle to the nearest other class


def sections(summary: dict[str, Any], regions: dict[str, Any] | None) -> list[Section]:
    if not regions:
        return []
    scores = summary["accuracy"] | {name: each["accuracy"] for name, each in summary["calibration"].items()}
    names = {name: name if name in ("before", "pooled") else f"after ({name})" for name in regions["maps"]}
    grids = {name: np.array(grid) for name, grid in regions["maps"].items()}
    panels = {f"{names[name]}: {text.percent(scores[name])} right": grid for name, grid in grids.items()}
    left, right, bottom, top = regions["extent"]
    # Its edges lie at the extremes of the rows, so only its shape is given.
    shape, classes = max(round((top - bottom) / (right - left), 1), 0.1), regions["classes"]
    across, up = (_without_label(column, summary["data"]) for column in regions["columns"])
    caption = f"The class that each predictor gives, with {across} across and {up} upwards. No row is drawn."
    cells = [
        (
            names[name],
            round((j + 0.5) / len(line), 6),
            round((i + 0.5) * shape / len(grid), 6),
            classes[label],
        )
        for name, grid in regions["maps"].items()
        for i, line in enumerate(grid)
        for j, label in enumerate(line)
    ]
    wide, narrow = (
        _draw(Sheet(caption, width), columns, panels, shape, classes)
        for width, columns in ((WIDTH, 2), (NARROW, 1))
    )
    figure = Figure(wide, Table("regions", caption, ("panel", "x", "y", "class"), cells), narrow)
    return [Section("Decision regions", [figure], style="hmr")]


def _without_label(column: str, data: dict[str, Any]) -> str:
    """An encoded column's name may be `column=label`, and a label is a cell's value."""
    sources = [name for name in data["categorical"] if column.startswith(f"{name}=")]
    return f"a category of {min(sources)}" if sources and column not in data["numeric"] else column


def _draw(
    sheet: Sheet, columns: int, panels: Mapping[str, Ints], shape: float, classes: Sequence[str]
) -> str:
    shown = sorted({int(label) for grid in panels.values() for label in np.unique(grid)})
    legend = [(f"class {classes[label]}", label) for label in shown]
    roof = sheet.legend(0, legend if len(legend) <= _MOST_IN_LEGEND else [], squares=True) - 10
    width = (sheet.width - _GAP * (columns - 1)) / columns
    height = width * min(max(shape, 0.75), 1)
    for place, (title, grid) in enumerate(panels.items()):
        left, top = place % columns * (width + _GAP), roof + place // columns * (height + _TITLE) + _TITLE
        sheet.text(left, top - 10, title, font_weight="bold")
        _panel(sheet, grid[::-1], (left, top, width, height), classes)
    return sheet.finish(roof + math.ceil(len(panels) / columns) * (height + _TITLE))


def _panel(sheet: Sheet, grid: Ints, box: tuple[float, float, float, float], classes: Sequence[str]) -> None:
    """The grid's first line is the highest. A region with room for it has its class's name on it."""
    left, top, width, height = box
    dx, dy = width / grid.shape[1], height / grid.shape[0]
    place = f"translate({left:.1f} {top:.1f}) scale({dx:.5f} {dy:.5f})"
    outlines = _outlines(grid)
    for label, outline in outlines.items():
        tip = f"class {classes[label]}"
        sheet.add("path", tip, d=outline, transform=place, fill=colour(label), shape_rendering="crispEdges")
    depths = _depths(grid)
    for label in outlines:
        row, column = np.unravel_index(np.argmax(depths * (grid == label)), grid.shape)
        room = depths[row, column] * min(dx, dy)
        if room >= _ROOM_FOR_A_NAME:
            name = text.shorten(classes[label], max(int(room / 3.5), 3))
            x, y, half = left + (column + 0.5) * dx, top + (row + 0.5) * dy, text_width(name) / 2 + 5
            x = min(max(x, left + half), left + width - half)
            sheet.add("rect", x=x - half, y=y - 9, width=2 * half, height=18, rx=4, fill="white")
            sheet.text(x, y, name, "middle")


def _outlines(grid: Ints) -> dict[int, str]:
    """For each class, a path round its cells, whose side is 1."""
    strips: dict[int, list[str]] = {}
    for y, line in enumerate(grid.tolist()):
        for label, run in groupby(range(len(line)), line.__getitem__):
            first, *rest = run
            strips.setdefault(label, []).append(f"M{first} {y}h{len(rest) + 1}v1H{first}z")
    return {label: "".join(each) for label, each in strips.items()}


def _depths(grid: Ints) -> Ints:
    """For each cell, the steps in any of eight directions to another class, or off the grid."""
    depths, inner = np.zeros(grid.shape, np.int64), grid + 1
    while inner.any():
        depths += inner > 0
        around = np.lib.stride_tricks.sliding_window_view(np.pad(inner, 1), grid.shape)
        inner = inner * (around == inner).all(axis=(0, 1))
    return depths

"""The kinds of figure. Each draws from the very table that is saved beside it, so the two cannot differ."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from wareyard.report.toolkit.axes import Axis, Scale
from wareyard.report.toolkit.blocks import Cell, Figure, Table, Unit
from wareyard.report.toolkit.svg import INK, MUTED, WIDTH, Sheet, colour, path, text_width
from wareyard.report.toolkit.text import shorten

PLOT_HEIGHT = 280
RIGHT = WIDTH - 36
BELOW = 46  # for the ticks and the title of the horizontal axis
MAX_MARKS = 40  # on a line; a longer one is drawn plain
MAX_LEGEND = 18
MAX_LEVEL_LABEL = 24


class Point(NamedTuple):
    """`low` and `high` bound an interval around y. A point whose x or y is not finite is left out."""

    x: float
    y: float
    low: float | None = None
    high: float | None = None
    label: str = ""


@dataclass(frozen=True)
class Series:
    """`style` picks the colour and the mark; by default it is the series' position. A `front` is the grey
    staircase through a Pareto front, and a `guide` a grey dashed line, such as chance."""

    name: str
    points: Sequence[Point]
    draw: Literal["line", "steps", "points", "front", "guide"] = "line"
    style: int | None = None


class Bar(NamedTuple):
    """A bar without a `style` is grey, as for a reference."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    style: int | None = 0


def plot(
    name: str,
    caption: str,
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    levels: Mapping[str, float] | None = None,
) -> Figure:
    """Lines or points. `levels` are named horizontal lines, such as the oracle's loss."""
    levels = {label: level for label, level in (levels or {}).items() if math.isfinite(level)}
    drawn = [
        [Point(p.x, p.y, *y.cut(*p[1:4]), p.label) for p in each.points if all(map(math.isfinite, p[:2]))]
        for each in series
    ]
    styles = [index if each.style is None else each.style for index, each in enumerate(series)]
    points = [point for each in drawn for point in each]
    heights = [value for p in points for value in (p.y, p.low, p.high) if value is not None]

    sheet = Sheet(caption)
    up = Scale(y, [*heights, *levels.values()])
    right = min([RIGHT, *(WIDTH - 10 - text_width(shorten(label, MAX_LEVEL_LABEL)) for label in levels)])
    along = Scale(x, [point.x for point in points], up.margin, right)
    named = [
        (s.name, style) for s, style in zip(series, styles, strict=True) if s.draw not in ("front", "guide")
    ]
    up.end = sheet.legend(along.start, named if len(named) <= MAX_LEGEND else [])
    up.start = up.end + PLOT_HEIGHT
    up.draw_beside(sheet, along.start, along.end)
    along.draw_below(sheet, up.end, up.start)
    _draw_levels(sheet, levels, along, up)
    layers = [layer for layer in zip(series, drawn, styles, strict=True) if layer[1]]
    for layer in reversed(layers):  # The first series ends up on top.
        _draw_lines(sheet, *layer, along, up)
    _draw_marks(sheet, layers, along, up)

    rows: list[Sequence[Cell]] = [(s.name, *p) for s, kept in zip(series, drawn, strict=True) for p in kept]
    rows += [(label, None, level, None, None, "") for label, level in levels.items()]
    columns = ("series", x.label, y.label, "low", "high", "label")
    return Figure(sheet.finish(up.start + BELOW), Table(name, caption, columns, rows, units=_units(y, x)))


def _units(measured: Axis, *others: Axis) -> dict[str, Unit]:
    return {axis.label: axis.unit for axis in others} | dict.fromkeys(
        (measured.label, "low", "high"), measured.unit
    )


def _draw_levels(sheet: Sheet, levels: Mapping[str, float], along: Scale, up: Scale) -> None:
    """Labels stand in the right margin, clear of the data, and of each other."""
    free = -math.inf
    for label, level in sorted(levels.items(), key=lambda pair: -pair[1]):
        sheet.line([(along.start, up(level)), (along.end, up(level))], MUTED, dashed=True)
        y = max(up(level), free)
        sheet.text(along.end + 8, y, shorten(label, MAX_LEVEL_LABEL), fill=MUTED, font_style="italic")
        free = y + 13


def _is_marked(series: Series) -> bool:
    return series.draw == "points" or (series.draw in ("line", "steps") and len(series.points) <= MAX_MARKS)


def _draw_marks(
    sheet: Sheet, layers: Sequence[tuple[Series, list[Point], int]], along: Scale, up: Scale
) -> None:
    """Where marks of several series coincide, those behind are drawn larger, so that none is hidden."""
    marks = []
    styles_at: dict[tuple[int, int], list[int]] = {}
    for series, points, style in layers:
        for point in points if _is_marked(series) else ():
            x, y = along(point.x), up(point.y)
            here = styles_at.setdefault((round(x / 3), round(y / 3)), [])
            here += [] if style in here else [style]
            tip = f"{point.label or series.name}: {along.axis.show(point.x)}, {up.axis.show(point.y)}"
            marks.append((x, y, style, tip, 1 + 0.6 * min(here.index(style), 3)))
    for mark in reversed(marks):
        sheet.mark(*mark)


def _draw_lines(
    sheet: Sheet, series: Series, points: list[Point], style: int, along: Scale, up: Scale
) -> None:
    places = [(along(point.x), up(point.y)) for point in points]
    corners = places
    if series.draw in ("steps", "front"):
        ends = [x for x, _ in places[1:]] + [along.end if series.draw == "front" else places[-1][0]]
        corners = [corner for (x, y), end in zip(places, ends, strict=True) for corner in ((x, y), (end, y))]
    if series.draw in ("front", "guide"):
        front = series.draw == "front"
        sheet.line(corners, "#c3c9d1" if front else MUTED, 4 if front else 1, dashed=not front)
        return

    spans = [(along(p.x), up(p.low), up(p.high)) for p in points if p.low is not None and p.high is not None]
    if _is_marked(series):
        for x, low, high in spans:
            sheet.add(
                "path",
                d=f"M{x - 3:.1f} {low:.1f}h6m-3 0V{high:.1f}m-3 0h6",
                fill="none",
                stroke=colour(style),
            )
    elif spans:
        band = [(x, low) for x, low, _ in spans] + [(x, high) for x, _, high in reversed(spans)]
        sheet.add("path", d=path(band), fill=colour(style), fill_opacity=0.15)
    if series.draw != "points":
        sheet.line(corners, colour(style), 1.8)


def bars(name: str, caption: str, items: Sequence[Bar], axis: Axis) -> Figure:
    """Horizontal bars from zero, each with its interval and its value."""
    items = [Bar(*bar[:2], *axis.cut(*bar[1:4]), bar.style) for bar in items if math.isfinite(bar.value)]
    sheet = Sheet(caption)
    reach = [value for bar in items for value in (bar.value, bar.low, bar.high) if value is not None]
    along, rows = _rows(sheet, [bar.label for bar in items], axis, reach, 6)
    for bar, y in zip(items, rows, strict=True):
        fill = "#aab1ba" if bar.style is None else colour(bar.style)
        left, right = sorted((along(0), along(bar.value)))
        sheet.add("rect", x=left, y=y - 8, width=right - left, height=16, fill=fill)
        if bar.low is not None and bar.high is not None:
            whisker = f"M{along(bar.low):.1f} {y - 3}v6m0-3H{along(bar.high):.1f}m0-3v6"
            sheet.add("path", d=whisker, fill="none", stroke=INK)
            right = max(right, along(bar.high))
        sheet.text(right + 6, y, axis.show(bar.value))
    numbers = Table(
        name, caption, ("label", axis.label, "low", "high"), [bar[:4] for bar in items], units=_units(axis)
    )
    return Figure(sheet.finish(6 + 24 * len(items) + BELOW), numbers)


def stacks(name: str, caption: str, items: Mapping[str, Mapping[str, float]], axis: Axis) -> Figure:
    """A horizontal bar for each item, divided among its named parts."""
    parts = {
        part: style for style, part in enumerate(dict.fromkeys(p for each in items.values() for p in each))
    }
    sheet = Sheet(caption)
    top = sheet.legend(_margin(items), list(parts.items()), squares=True)
    along, rows = _rows(sheet, list(items), axis, [sum(each.values()) for each in items.values()], top)
    for each, y in zip(items.values(), rows, strict=True):
        total = 0.0
        for part in (part for part in parts if part in each):
            left, total = along(total), total + each[part]
            tip = f"{part}: {axis.show(each[part])}"
            sheet.add(
                "rect", tip, x=left, y=y - 8, width=along(total) - left, height=16, fill=colour(parts[part])
            )
        sheet.text(along(total) + 6, y, axis.show(total))
    cells = [(label, part, value) for label, each in items.items() for part, value in each.items()]
    numbers = Table(name, caption, ("label", "part", axis.label), cells)
    return Figure(sheet.finish(top + 24 * len(items) + BELOW), numbers)


def _margin(labels: Iterable[str]) -> float:
    return 14 + max((text_width(shorten(label, 36)) for label in labels), default=0)


def _rows(
    sheet: Sheet, labels: Sequence[str], axis: Axis, reach: Sequence[float], top: float
) -> tuple[Scale, list[float]]:
    along = Scale(axis, [0, *reach], _margin(labels), WIDTH - 64)
    along.draw_below(sheet, top, top + 24 * len(labels))
    rows = [top + 24 * index + 11 for index in range(len(labels))]
    for label, y in zip(labels, rows, strict=True):
        sheet.text(along.start - 8, y, shorten(label, 36), "end")
    return along, rows


def regions(
    name: str,
    caption: str,
    panels: Mapping[str, Sequence[Sequence[int]]],
    extent: tuple[float, float, float, float],
    classes: Sequence[str],
    points: Sequence[tuple[float, float, int]] = (),
) -> Figure:
    """Decision regions side by side, under the same (x, y, class) points.

    A panel is a grid of class indices that fills `extent` (left, right, bottom, top); row 0 is the lowest.
    """
    left, right, bottom, top = extent
    sheet = Sheet(caption)
    shown = [(label, style) for style, label in enumerate(classes)]
    roof = sheet.legend(4, shown if len(shown) <= MAX_LEGEND else [], squares=True) + 14
    width = (WIDTH - 8 - 16 * (len(panels) - 1)) / len(panels)
    height = width * min(max((top - bottom) / (right - left), 0.5), 1)
    rows: list[Sequence[Cell]] = [("point", x, y, classes[label]) for x, y, label in points]
    for index, (title, grid) in enumerate(panels.items()):
        wall = 4 + index * (width + 16)
        sheet.text(wall + width / 2, roof - 10, title, "middle", font_weight="bold")
        _draw_grid(sheet, grid, wall, roof + height, width / len(grid[0]), height / len(grid))
        for x, y, label in points:
            across, up = (x - left) / (right - left), (y - bottom) / (top - bottom)
            if 0 <= across <= 1 and 0 <= up <= 1:
                sheet.add(
                    "circle", cx=wall + across * width, cy=roof + (1 - up) * height, r=1.6, fill=colour(label)
                )
        dx, dy = (right - left) / len(grid[0]), (top - bottom) / len(grid)
        for i, line in enumerate(grid):
            rows += [
                (title, left + (j + 0.5) * dx, bottom + (i + 0.5) * dy, classes[c])
                for j, c in enumerate(line)
            ]
    return Figure(sheet.finish(roof + height + 6), Table(name, caption, ("panel", "x", "y", "class"), rows))


def _draw_grid(
    sheet: Sheet, grid: Sequence[Sequence[int]], left: float, floor: float, dx: float, dy: float
) -> None:
    """One path for each class, made of the runs along each row."""
    shapes: dict[int, list[str]] = {}
    for row, line in enumerate(grid):
        column = 0
        for label, run in groupby(line):
            length = len(list(run))
            corner = f"M{left + column * dx:.2f} {floor - row * dy:.2f}"
            shapes.setdefault(label, []).append(f"{corner}h{length * dx:.2f}v{-dy:.2f}h{-length * dx:.2f}z")
            column += length
    for label, runs in shapes.items():
        sheet.add(
            "path", d="".join(runs), fill=colour(label), fill_opacity=0.25, shape_rendering="crispEdges"
        )

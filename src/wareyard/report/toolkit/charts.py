"""The kinds of figure. Each draws from the very table that is saved beside it, so the two cannot differ."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from wareyard.report.toolkit.axes import BELOW, Axis, Scale
from wareyard.report.toolkit.blocks import Cell, Figure, Table
from wareyard.report.toolkit.rows import Rows
from wareyard.report.toolkit.svg import (
    COLOURS,
    FAINT,
    GREY,
    INK,
    MUTED,
    NARROW,
    WIDTH,
    Sheet,
    colour,
    path,
    text_width,
)
from wareyard.report.toolkit.text import shorten

PLOT_HEIGHT = 280
MAX_MARKS = 40  # on a line; a longer one is drawn plain
MAX_LEGEND = 24
MAX_LEVEL_LABEL = 24
MAX_TWICE = 60_000  # characters; a longer figure is not drawn again for a phone


class Point(NamedTuple):
    """`low` and `high` bound an interval around y. A point whose x or y is not finite is left out.

    In the page, a point with a `target`, such as "cell-3", opens it.
    """

    x: float
    y: float
    low: float | None = None
    high: float | None = None
    label: str = ""
    target: str = ""


@dataclass(frozen=True)
class Series:
    """`style` picks the colour and the mark; by default it is the series' position. A `front` is the grey
    staircase through a Pareto front, and a `guide` a grey dashed line, such as chance."""

    name: str
    points: Sequence[Point]
    draw: Literal["line", "steps", "points", "front", "guide"] = "line"
    style: int | None = None


class Bar(NamedTuple):
    """A bar without a `style` is grey, as for a reference. `note` is a few words under its label."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    style: int | None = 0
    note: str = ""


def _figure(draw: Callable[[Sheet], float], numbers: Table) -> Figure:
    """`draw` fills a sheet of any width, and returns the height that it took."""

    def drawn(width: int) -> str:
        sheet = Sheet(numbers.caption, width)
        return sheet.finish(draw(sheet))

    svg = drawn(WIDTH)
    return Figure(svg, numbers, drawn(NARROW) if len(svg) <= MAX_TWICE else "")


def plot(
    name: str,
    caption: str,
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    levels: Mapping[str, float] | None = None,
    most: int | None = None,
) -> Figure:
    """Lines or points. `levels` are named horizontal lines, such as the oracle's loss.

    Of more than `most` points, about so many are drawn. The table has them all.
    """
    levels = {label: level for label, level in (levels or {}).items() if math.isfinite(level)}
    whole = [
        replace(
            each,
            points=[
                Point(p.x, p.y, *y.cut(*p[1:4]), *p[4:])
                for p in each.points
                if all(map(math.isfinite, p[:2]))
            ],
            style=index if each.style is None else each.style,
        )
        for index, each in enumerate(series)
    ]
    drawn = _thinned(whole, most) if most else whole
    if drawn != whole:
        caption += f" Of {_count(whole):,} points, {_count(drawn):,} are drawn. The CSV has them all."
    rows: list[Sequence[Cell]] = [(each.name, *point[:5]) for each in whole for point in each.points]
    rows += [(label, None, level, None, None, "") for label, level in levels.items()]
    columns = ("series", x.label, y.label, "low", "high", "label")
    numbers = Table(name, caption, columns, rows, units={x.label: x.unit} | y.units)
    return _figure(lambda sheet: _draw_plot(sheet, drawn, x, y, levels), numbers)


def _is_data(series: Series) -> bool:
    return series.draw not in ("front", "guide")


def _count(series: Sequence[Series]) -> int:
    return sum(len(each.points) for each in series if _is_data(each))


def _thinned(series: Sequence[Series], most: int) -> list[Series]:
    """Evenly spaced points, with the extremes, and those of a front as far as there is room."""
    points = [point for each in series if _is_data(each) for point in each.points]
    if len(points) <= most:
        return list(series)
    front = [point for each in series if each.draw == "front" for point in each.points]
    kept = {*points[:: math.ceil(2 * len(points) / most)], *front[:: math.ceil(2 * len(front) / most) or 1]}
    for place in (0, 1):
        ordered = sorted(points, key=lambda point: point[place : place + 1])
        kept |= {ordered[0], ordered[-1]}
    return [replace(s, points=[p for p in s.points if p in kept]) if _is_data(s) else s for s in series]


def _draw_plot(
    sheet: Sheet, series: Sequence[Series], x: Axis, y: Axis, levels: Mapping[str, float]
) -> float:
    points = [point for each in series for point in each.points]
    heights = [value for p in points if not y.beyond(p.y) for value in p[1:4] if value is not None]
    heights = [min(max(value, y.window[0]), y.window[1]) for value in heights]
    up = Scale(y, [*heights, *(level for level in levels.values() if not y.beyond(level))])
    levels = {_off_scale(label, [level], y): level for label, level in levels.items()}
    room = [] if sheet.narrow else [10 + text_width(shorten(label, MAX_LEVEL_LABEL)) for label in levels]
    along = Scale(x, [point.x for point in points], up.margin, sheet.width - max([sheet.width // 17, *room]))
    named = [(_off_scale(s.name, [p.y for p in s.points], y), s.style or 0) for s in series if _is_data(s)]
    up.end = sheet.legend(4 if sheet.narrow else along.start, named if len(named) <= MAX_LEGEND else [])
    up.end += 12 * any(y.beyond(point.y) > 0 for point in points)
    up.start = up.end + PLOT_HEIGHT
    up.draw_beside(sheet, along.start, along.end)
    along.draw_below(sheet, up.end, up.start)
    _draw_levels(sheet, levels, along, up)
    for each in reversed(series):  # The first series ends up on top.
        _draw_lines(sheet, each, along, up)
    _draw_marks(sheet, series, along, up)
    return up.start + BELOW


def _off_scale(name: str, values: Sequence[float], axis: Axis) -> str:
    far = [value for value in values if axis.beyond(value)]
    return f"{name}: {axis.show(far[-1])}, off the scale" if far else name


def _draw_levels(sheet: Sheet, levels: Mapping[str, float], along: Scale, up: Scale) -> None:
    """Labels stand clear of each other and, where there is room for a margin, of the data."""
    free = -math.inf
    for label, level in sorted(levels.items(), key=lambda pair: -pair[1]):
        if far := up.axis.beyond(level):
            sheet.text(along.end, up(level) + 8 * far, label, "end", fill=MUTED, font_style="italic")
            continue
        sheet.line([(along.start, up(level)), (along.end, up(level))], MUTED, dashed=True)
        x, y, anchor = (
            (along.end, up(level) - 7, "end") if sheet.narrow else (along.end + 8, up(level), "start")
        )
        y = max(y, free)
        sheet.text(x, y, shorten(label, MAX_LEVEL_LABEL), anchor, fill=MUTED, font_style="italic")
        free = y + 13


def _is_marked(series: Series) -> bool:
    few = len(series.points) <= MAX_MARKS or bool(series.points[0].target)
    return series.draw == "points" or (series.draw in ("line", "steps") and few)


def _draw_marks(sheet: Sheet, layers: Sequence[Series], along: Scale, up: Scale) -> None:
    """Where marks of several series coincide, those behind are drawn larger, so that none is hidden."""
    marks = []
    styles_at: dict[tuple[int, int], list[int]] = {}
    for series in filter(_is_marked, layers):
        style = series.style or 0
        for point in series.points:
            x, y = along(point.x), up(point.y)
            if far := up.axis.beyond(point.y):
                y = up.end if far > 0 else up.start
                sheet.pointer(x, y - 13 * far, 0, -far, colour(style))
            here = styles_at.setdefault((round(x / 3), round(y / 3)), [])
            here += [] if style in here else [style]
            tip = f"{point.label or series.name}: {along.axis.show(point.x)}, {up.axis.show(point.y)}"
            marks.append((x, y, style, tip, 1 + 0.6 * min(here.index(style), 3), point.target))
    for mark in reversed(marks):
        sheet.mark(*mark)


def _draw_lines(sheet: Sheet, series: Series, along: Scale, up: Scale) -> None:
    points, style = (
        [p for p in series.points if series.draw == "front" or not up.axis.beyond(p.y)],
        series.style or 0,
    )
    if not points:
        return
    places = [(along(point.x), up(point.y)) for point in points]
    corners = places
    if series.draw in ("steps", "front"):
        turns = [x for x, _ in places[1:]] + [along.end if series.draw == "front" else places[-1][0]]
        corners = [corner for (x, y), end in zip(places, turns, strict=True) for corner in ((x, y), (end, y))]
    if series.draw in ("front", "guide"):
        front = series.draw == "front"
        sheet.line(corners, FAINT if front else MUTED, 4 if front else 1, dashed=not front)
        return

    spans = [(along(p.x), up(p.low), up(p.high)) for p in points if p.low is not None and p.high is not None]
    if spans and _is_marked(series):
        whiskers = "".join(f"M{x:.1f} {low:.1f}V{high:.1f}" for x, low, high in spans)
        ends = [(point.x, end) for point in points for end in (point.low, point.high) if end is not None]
        whiskers += "".join(f"M{along(x) - 3:.1f} {up(end):.1f}h6" for x, end in ends if up.covers(end))
        sheet.add("path", d=whiskers, fill="none", stroke=colour(style))
    elif spans:
        band = [(x, low) for x, low, _ in spans] + [(x, high) for x, _, high in reversed(spans)]
        sheet.add("path", d=path(band), fill=colour(style), fill_opacity=0.15)
    if series.draw != "points":
        sheet.line(corners, colour(style), 1.8)


def _tabled(name: str, caption: str, items: Sequence[Bar], axis: Axis) -> tuple[list[Bar], Table]:
    items = [
        Bar(b.label, b.value, *axis.cut(*b[1:4]), b.style, b.note) for b in items if math.isfinite(b.value)
    ]
    columns = ("label", axis.label, "low", "high")
    return items, Table(name, caption, columns, [bar[:4] for bar in items], units=axis.units)


def _fill(style: int | None) -> str:
    return GREY if style is None else colour(style)


def bars(name: str, caption: str, items: Sequence[Bar], axis: Axis) -> Figure:
    """Horizontal bars from zero, each with its interval and its value."""
    items, numbers = _tabled(name, caption, items, axis)
    reach = [0, *(value for bar in items for value in bar[1:4] if value is not None)]
    shown = [axis.show(bar.value) for bar in items]

    def draw(sheet: Sheet) -> float:
        rows = Rows(sheet, [(bar.label, bar.note) for bar in items], axis, reach, shown)
        for bar, value, y in zip(items, shown, rows.middles, strict=True):
            left, right = sorted((rows.along(0), rows.along(bar.value)))
            sheet.add("rect", x=left, y=y - 8, width=right - left, height=16, fill=_fill(bar.style))
            if bar.low is not None and bar.high is not None:
                rows.whisker(bar.low, bar.high, y, INK)
                right = max(right, rows.along(bar.high))
            sheet.text(right + 6, y, value)
        return rows.height

    return _figure(draw, numbers)


def dots(name: str, caption: str, items: Sequence[Bar], axis: Axis, stress: Sequence[str] = ()) -> Figure:
    """A dot and an interval for each item, on an axis that need not start at zero.

    The items named in `stress` are bold. A value that the axis includes, such as zero, gets a line.
    """
    items, numbers = _tabled(name, caption, items, axis)
    reach = [value for bar in items if not axis.beyond(bar.value) for value in bar[1:4] if value is not None]
    shown = [axis.result(bar.value) for bar in items]

    def draw(sheet: Sheet) -> float:
        rows = Rows(sheet, [(bar.label, bar.note) for bar in items], axis, reach, shown, stress=stress)
        for level in axis.include:
            sheet.line([(rows.along(level), rows.top), (rows.along(level), rows.height - BELOW)], MUTED)
        for bar, value, y in zip(items, shown, rows.middles, strict=True):
            ink = MUTED if bar.style is None else colour(bar.style)
            if far := axis.beyond(bar.value):
                edge = rows.along.end if far > 0 else rows.along.start
                sheet.pointer(edge, y, far, 0, ink)
                sheet.text(edge - 12 * far, y, "off the scale", "end" if far > 0 else "start", fill=MUTED)
            else:
                if bar.low is not None and bar.high is not None:
                    rows.whisker(bar.low, bar.high, y, ink)
                sheet.add("circle", f"{bar.label}: {value}", cx=rows.along(bar.value), cy=y, r=4.5, fill=ink)
            sheet.text(sheet.width - 2, y, value, "end", font_weight=rows.weight(bar.label))
        return rows.height

    return _figure(draw, numbers)


def stacks(name: str, caption: str, items: Mapping[str, Mapping[str, float]], axis: Axis) -> Figure:
    """A horizontal bar for each item, divided among its named parts.

    Colours cannot tell many parts apart, so the smallest share a grey. The table has each of them.
    """
    largest: dict[str, float] = {}
    for each in items.values():
        largest |= {part: max(value, largest.get(part, 0)) for part, value in each.items()}
    room = len(COLOURS) - 1  # The last of the colours is a grey too.
    kept = sorted(largest, key=lambda part: -largest[part])[: room if len(largest) > len(COLOURS) else None]
    styles: dict[str, int | None] = {part: at for at, part in enumerate(p for p in largest if p in kept)}
    others = f"{len(largest) - len(kept):,} others"
    totals = [sum(each.values()) for each in items.values()]

    def draw(sheet: Sheet) -> float:
        legend = [*styles.items(), *[(others, None)] * (len(kept) < len(largest))]
        top = sheet.legend(4, legend, squares=True)
        rows = Rows(sheet, [(label, "") for label in items], axis, [0, *totals], map(axis.show, totals), top)
        for each, y in zip(items.values(), rows.middles, strict=True):
            total = 0.0
            for part in (part for part in styles | dict.fromkeys(largest) if part in each):
                left, total = rows.along(total), total + each[part]
                tip, width = f"{part}: {axis.show(each[part])}", rows.along(total) - left
                sheet.add("rect", tip, x=left, y=y - 8, width=width, height=16, fill=_fill(styles.get(part)))
            sheet.text(rows.along(total) + 6, y, axis.show(total))
        return rows.height

    cells = [(label, part, value) for label, each in items.items() for part, value in each.items()]
    return _figure(draw, Table(name, caption, ("label", "part", axis.label), cells, units=axis.units))

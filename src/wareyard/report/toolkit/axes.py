"""Axes: from numbers to places on the sheet, with round ticks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from wareyard.report.toolkit import text
from wareyard.report.toolkit.blocks import Unit
from wareyard.report.toolkit.svg import GRID, MUTED, Sheet, text_width

BELOW = 46  # pixels, for the ticks and the title of a horizontal axis


@dataclass(frozen=True)
class Axis:
    """`include` lists values that the range must cover.

    A value outside `reach` does not stretch the axis. It is marked at the edge, with its number. An
    interval stretches it no further than `window`, and has no cap at an end that runs off.
    """

    label: str
    unit: Unit = "number"
    log: bool = False
    include: tuple[float, ...] = ()
    reach: tuple[float, float] = (-math.inf, math.inf)
    window: tuple[float, float] = (-math.inf, math.inf)

    @property
    def units(self) -> dict[str, Unit]:
        """For a table that has this axis's values and their intervals."""
        return dict.fromkeys((self.label, "low", "high"), self.unit)

    def beyond(self, value: float) -> int:
        """1 above the reach, -1 below it, and 0 within it."""
        return int(value > self.reach[1]) - int(value < self.reach[0])

    def show(self, value: float) -> str:
        if self.unit == "bytes":
            return f"{value:,.0f}"
        return {"percent": text.percent, "points": text.points}.get(self.unit, text.number)(value)

    def result(self, value: float) -> str:
        return text.measured(value) if self.unit == "number" else self.show(value)

    def cut(self, value: float, low: float | None, high: float | None) -> tuple[float | None, float | None]:
        """The interval around a value. That of a share ends at 0 and at 100%."""
        if self.unit != "percent" or not 0 <= value <= 1:
            return low, high
        return None if low is None else max(low, 0), None if high is None else min(high, 1)


class Scale:
    """Maps an axis onto pixels from `start` to `end`.

    Zero is a real result, such as no bytes at all, so a log scale gives it a tick of its own at the start.
    """

    def __init__(self, axis: Axis, values: Iterable[float], start: float = 0, end: float = 1) -> None:
        self.axis, self.start, self.end = axis, start, end
        known = [value for value in (*values, *axis.include) if math.isfinite(value)] or [0, 1]
        positive = [value for value in known if value > 0]
        self._log = axis.log and bool(positive) and min(known) >= 0
        if self._log:
            self.ticks = _log_ticks(min(positive), max(positive))
            self._low, self._high = math.log(self.ticks[0]), math.log(self.ticks[-1])
            if min(known) == 0:
                self._low -= (self._high - self._low) / 6
                self.ticks.insert(0, 0)
        else:
            self.ticks = _even_ticks(min(known), max(known), whole=axis.unit in ("count", "bytes"))
            self._low, self._high = self.ticks[0], self.ticks[-1]

    def __call__(self, value: float) -> float:
        if self._log:
            value = math.log(value) if value > 0 else self._low
        share = min(max((value - self._low) / (self._high - self._low), 0), 1)
        return self.start + share * (self.end - self.start)

    def covers(self, value: float) -> bool:
        slack = 1e-9 * (self.ticks[-1] - self.ticks[0])
        return self.ticks[0] - slack <= value <= self.ticks[-1] + slack

    def labels(self) -> list[str]:
        labels = [self.axis.show(tick) for tick in self.ticks]
        distinct = len(set(labels)) == len(labels)
        if distinct:
            return labels
        suffix = {"percent": "%", "points": ""}.get(self.axis.unit)
        return [f"{tick:,.12g}" if suffix is None else f"{100 * tick:.10g}{suffix}" for tick in self.ticks]

    @property
    def margin(self) -> float:
        """The room that this scale's labels need on the left of a plot."""
        return 34 + max(map(text_width, self.labels()))

    def draw_below(self, sheet: Sheet, top: float, bottom: float) -> None:
        places, labels = [self(tick) for tick in self.ticks], self.labels()
        halves = [text_width(label) / 2 + 3 for label in labels]
        stride = 1  # Long labels go on every second tick, or third.
        while any(
            places[i] + halves[i] > places[i + stride] - halves[i + stride]
            for i in range(0, len(places) - stride, stride)
        ):
            stride += 1
        for index, (x, label, half) in enumerate(zip(places, labels, halves, strict=True)):
            sheet.line([(x, top), (x, bottom + 4)], GRID)
            if index % stride == 0:
                sheet.text(min(max(x, half), sheet.width - half), bottom + 14, label, "middle", fill=MUTED)
        sheet.line([(self.start, bottom), (self.end, bottom)], MUTED)
        title = text.shorten(self.axis.label, sheet.width // 8)
        middle = min((self.start + self.end) / 2, sheet.width - text_width(title) / 2)
        sheet.text(middle, bottom + 34, title, "middle")

    def draw_beside(self, sheet: Sheet, left: float, right: float) -> None:
        for tick, label in zip(self.ticks, self.labels(), strict=True):
            sheet.line([(left - 4, self(tick)), (right, self(tick))], GRID)
            sheet.text(left - 8, self(tick), label, "end", fill=MUTED)
        middle = (self.start + self.end) / 2
        title = text.shorten(self.axis.label, 46)
        sheet.text(10, middle, title, "middle", transform=f"rotate(-90 10 {middle:.0f})")


def _even_ticks(low: float, high: float, whole: bool) -> list[float]:
    if high - low <= 1e-9 * abs(high) + 1e-300:
        low, high = min(low, 0), max(high, 0) if low else 1
    rough = max((high - low) / 7, 1 if whole else 0)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [count * step for count in range(first, max(last, first + 1) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    first, last = math.floor(math.log10(low) + 1e-9), math.ceil(math.log10(high) - 1e-9)
    if high / low > 100:
        stride = math.ceil((last - first) / 7)
        return [10.0**power for power in range(last, first - stride, -stride)][::-1]
    factors = (1, 2, 5) if high / low > 15 else (1, 1.5, 2, 3, 5, 7)
    ticks = [factor * 10.0**power for power in range(first - 1, last + 2) for factor in factors]
    start = max(i for i, tick in enumerate(ticks) if tick <= low * (1 + 1e-9))
    end = min(i for i, tick in enumerate(ticks) if tick >= high * (1 - 1e-9))
    return ticks[start : max(end, start + 1) + 1]

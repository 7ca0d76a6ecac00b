"""Axes: from numbers to places on the sheet, with round ticks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from wareyard.report.toolkit import text
from wareyard.report.toolkit.svg import GRID, MUTED, Sheet, text_width


@dataclass(frozen=True)
class Axis:
    """`percent` shows shares as percentages. `include` lists values that the range must cover."""

    label: str
    unit: Literal["number", "count", "bytes", "percent"] = "number"
    log: bool = False
    include: tuple[float, ...] = ()

    def show(self, value: float) -> str:
        return {"bytes": text.size, "percent": text.percent}.get(self.unit, text.number)(value)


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

    def labels(self) -> list[str]:
        labels = [self.axis.show(tick) for tick in self.ticks]
        distinct = len(set(labels)) == len(labels)
        if distinct:
            return labels
        percent = self.axis.unit == "percent"
        return [f"{100 * tick:.10g}%" if percent else f"{tick:,.12g}" for tick in self.ticks]

    @property
    def margin(self) -> float:
        """The room that this scale's labels need on the left of a plot."""
        return 34 + max(map(text_width, self.labels()))

    def draw_below(self, sheet: Sheet, top: float, bottom: float) -> None:
        for tick, label in zip(self.ticks, self.labels(), strict=True):
            sheet.line([(self(tick), top), (self(tick), bottom + 4)], GRID)
            sheet.text(self(tick), bottom + 14, label, "middle", fill=MUTED)
        sheet.line([(self.start, bottom), (self.end, bottom)], MUTED)
        sheet.text((self.start + self.end) / 2, bottom + 34, text.shorten(self.axis.label, 80), "middle")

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

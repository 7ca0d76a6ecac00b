"""The frame of a figure that has a row for each item: its labels, and the axis under them."""

from collections.abc import Iterable, Sequence

from wareyard.report.toolkit.axes import BELOW, Axis, Scale
from wareyard.report.toolkit.svg import MUTED, Sheet, text_width
from wareyard.report.toolkit.text import shorten

_MAX_LABEL, _NOTE_SIZE = 36, 11


class Rows:
    """Draws each (label, note) to the left of its row or, on a narrow sheet, above it.

    `reach` has the numbers that the axis must cover, and `values` the texts that need room on the right.
    """

    def __init__(
        self,
        sheet: Sheet,
        labels: Sequence[tuple[str, str]],
        axis: Axis,
        reach: Sequence[float],
        values: Iterable[str],
        top: float = 6,
        stress: Sequence[str] = (),
    ) -> None:
        self._sheet, self._stress, self.top = sheet, stress, top
        widths = [max(text_width(shorten(name, _MAX_LABEL)), 0.9 * text_width(note)) for name, note in labels]
        left = 8 if sheet.narrow else 14 + max(widths, default=0)
        step = 38 if sheet.narrow else 32 if any(note for _, note in labels) else 24
        self.along = Scale(axis, reach, left, sheet.width - 14 - max(map(text_width, values), default=0))
        self.along.draw_below(sheet, top, top + step * len(labels))
        self.middles = [top + step * at + (25 if sheet.narrow else step / 2 - 1) for at in range(len(labels))]
        self.height = top + step * len(labels) + BELOW
        for (name, note), y in zip(labels, self.middles, strict=True):
            self._label(name, note, left, y)

    def weight(self, label: str) -> str:
        return "bold" if label in self._stress else "normal"

    def whisker(self, low: float, high: float, y: float, ink: str) -> None:
        shape = f"M{self.along(low):.1f} {y - 3}v6m0-3H{self.along(high):.1f}m0-3v6"
        self._sheet.add("path", d=shape, fill="none", stroke=ink)

    def _label(self, name: str, note: str, left: float, y: float) -> None:
        sheet, shown = self._sheet, shorten(name, _MAX_LABEL)
        if sheet.narrow:
            sheet.text(left, y - 16, shown, font_weight=self.weight(name))
            x, y, anchor = sheet.width - 2.0, y - 16, "end"
            note *= text_width(shown) + 0.9 * text_width(note) < sheet.width
        else:
            sheet.text(left - 10, y - 6 * bool(note), shown, "end", font_weight=self.weight(name))
            x, y, anchor = left - 10, y + 6, "end"
        if note:
            sheet.text(x, y, note, anchor, fill=MUTED, font_size=_NOTE_SIZE)

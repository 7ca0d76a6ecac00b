"""A sheet to draw on, in the report's one style.

Figures are written as SVG directly: a plotting library would add seconds to every run.
"""

import colorsys
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from wareyard.report.toolkit.text import printable, shorten

WIDTH, NARROW = 640, 340
FONT_SIZE = 12
INK, MUTED, GRID = "#1c2128", "#68717c", "#e4e7eb"
FAINT, GREY = "#c3c9d1", "#aab1ba"  # for a line behind the data, and for a bar that is only a reference
# Okabe and Ito's colours, which stay apart for colour-blind readers, then some of Paul Tol's.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#999933", "#882255", "#ddcc77", "#117733", "#555555"),
)
# What the page puts in place of a colour in dark mode. The rest show on either ground.
IN_THE_DARK = (
    {"white": "#14181d", INK: "#e6eaef", MUTED: "#a7b0bb", GRID: "#2b333c", FAINT: "#66717e", GREY: "#7d8793"}
    | {"#0072b2": "#3d9be0", "#56b4e9": "#a5dcfa", "#332288": "#9a8cf0", "#882255": "#d9508f"}
    | {"#117733": "#6cc644", "#555555": "#d0d0d0"}
    | {"#b34700": "#ff9d5c", "#fff3c4": "#453a12"}  # a failed and a marked message, in exchanges.js
)
# Shapes too, for a paper printed in grey. Each is a path from the point that it marks.
_MARKS = (
    "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "m-3.5-3.5h7v7h-7z",
    "m0-5l4.7 8.5h-9.4z",
    "m0-5l5 5l-5 5l-5-5z",
    "m0 5l4.7-8.5h-9.4z",
)

Point = tuple[float, float]


def colour(style: int) -> str:
    """No two styles share one. Past the palette, hues are a golden angle apart, and show on either ground."""
    if style < len(COLOURS):
        return COLOURS[style]
    red, green, blue = colorsys.hls_to_rgb(style * 0.381966 % 1, (0.56, 0.68)[style % 2], 0.45)
    return f"#{round(255 * red):02x}{round(255 * green):02x}{round(255 * blue):02x}"


def text_width(text: str) -> float:
    """A generous estimate: the reader's fonts are not known."""
    return FONT_SIZE * sum(0.58 if ord(char) < 0x2E80 else 1.0 for char in text)


class Sheet:
    def __init__(self, description: str, width: int = WIDTH) -> None:
        self.width, self.narrow = width, width < WIDTH
        self._root = ElementTree.Element(
            "svg",
            {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "aria-label": printable(description)}
            | {"font-family": "Helvetica, Arial, sans-serif", "font-size": str(FONT_SIZE), "fill": INK},
        )
        self.add("rect", width="100%", height="100%", fill="white")

    def add(self, tag: str, tip: str = "", **attributes: str | float) -> ElementTree.Element:
        """`tip` shows under the pointer."""
        written = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 2):g}"
            for name, value in attributes.items()
        }
        element = ElementTree.SubElement(self._root, tag, written)
        if tip:
            ElementTree.SubElement(element, "title").text = printable(tip)
        return element

    def text(self, x: float, y: float, text: str, anchor: str = "start", **attributes: str | float) -> None:
        """Centred vertically on y."""
        element = self.add("text", "", x=x, y=y + 0.35 * FONT_SIZE, text_anchor=anchor, **attributes)
        element.text = printable(text)

    def line(self, points: Iterable[Point], stroke: str, width: float = 1, dashed: bool = False) -> None:
        dashes = "5 4" if dashed else "none"
        self.add(
            "path", d=path(points), fill="none", stroke=stroke, stroke_width=width, stroke_dasharray=dashes
        )

    def mark(self, x: float, y: float, style: int, tip: str = "", scale: float = 1, target: str = "") -> None:
        place = f"translate({x:.1f} {y:.1f}) scale({scale:g})"
        shape = _MARKS[style % len(_MARKS)]
        mark = self.add(
            "path", tip, d=shape, transform=place, fill=colour(style), stroke="white", stroke_width=0.7
        )
        if target:
            mark.set("data-target", target)

    def pointer(self, x: float, y: float, dx: int, dy: int, ink: str) -> None:
        """An arrowhead whose tip is at (x, y), for a value that lies further on in the direction (dx, dy)."""
        wings = [(x - 5 * dx + side * 4 * dy, y - 5 * dy + side * 4 * dx) for side in (-1, 1)]
        self.line([wings[0], (x, y), wings[1]], ink, 2)

    def legend(self, left: float, entries: Sequence[tuple[str, int | None]], squares: bool = False) -> float:
        """Flows (label, style) along the top of the sheet, and returns the y below it."""
        x, y = left, 12.0
        for label, style in entries:
            shown = shorten(label, int(self.width - left - 16) // 7)
            if x > left and x + 16 + text_width(shown) > self.width:
                x, y = left, y + 18
            if squares or style is None:
                self.add(
                    "rect", x=x, y=y - 5, width=10, height=10, fill=GREY if style is None else colour(style)
                )
            else:
                self.mark(x + 5, y, style)
            self.text(x + 15, y, shown)
            x += 28 + text_width(shown)
        return y + 20 if entries else 12.0

    def finish(self, height: float) -> str:
        self._root.attrib |= {"width": str(self.width), "height": f"{height:.0f}"}
        self._root.set("viewBox", f"0 0 {self.width} {height:.0f}")
        return ElementTree.tostring(self._root, encoding="unicode")


def path(points: Iterable[Point]) -> str:
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)

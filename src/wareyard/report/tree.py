"""The index tree as an icicle: each node lies under its parent, as wide as its subtree is large."""

from collections.abc import Mapping, Sequence
from typing import Any

from wareyard.report.toolkit.blocks import Figure, Table
from wareyard.report.toolkit.svg import MUTED, WIDTH, Sheet, colour, text_width

LEFT, LEVEL = 56, 28
MAX_LEVELS = 14


def draw_tree(nodes: Sequence[Mapping[str, Any]]) -> Figure:
    """Each node has an `id`, a `developer`, and a `parent`, which is an earlier node's id or else None."""
    positions = {node["id"]: index for index, node in enumerate(nodes)}
    parents = [positions.get(node["parent"]) for node in nodes]
    names = [node["developer"].removeprefix("developer:") for node in nodes]
    sizes = [1] * len(nodes)
    for index in reversed(range(len(nodes))):
        if (parent := parents[index]) is not None:
            sizes[parent] += sizes[index]

    caption = (
        f"The index tree of {len(nodes):,} specifications. Each box is an anchor, as wide as the number of "
        "specifications in its subtree."
    )
    sheet = Sheet(caption)
    unit = (WIDTH - LEFT - 2) / len(nodes)
    free: dict[int | None, float] = {None: 0}  # where each node's next child starts
    depths: list[int] = []
    styles: list[int] = []
    deepest = hidden = 0
    for index, (name, parent, size) in enumerate(zip(names, parents, sizes, strict=True)):
        depths.append(1 if parent is None else depths[parent] + 1)
        styles.append(max(styles, default=-1) + 1 if parent is None else styles[parent])
        start = free[parent]
        free[parent], free[index] = start + size, start + 0.5
        if size * unit < 1 or depths[index] > MAX_LEVELS:
            hidden += 1
            continue
        deepest = max(deepest, depths[index])
        _draw_box(sheet, LEFT + start * unit, size * unit, depths[index], styles[index], name, size)
    for depth in range(1, deepest + 1):
        sheet.text(LEFT - 8, (depth - 0.5) * LEVEL, f"level {depth}", "end", fill=MUTED)

    if hidden:
        caption += f" {hidden:,} anchors are too small or too deep to draw."
    rows = [(node["id"], node["parent"], depths[i], sizes[i], names[i]) for i, node in enumerate(nodes)]
    numbers = Table("tree", caption, ("node", "parent", "level", "size", "anchor"), rows)
    return Figure(sheet.finish(deepest * LEVEL + 2), numbers)


def _draw_box(sheet: Sheet, left: float, width: float, depth: int, style: int, name: str, size: int) -> None:
    top = (depth - 1) * LEVEL + 1
    shade = {"fill": colour(style), "fill_opacity": "0.45"}
    sheet.add(
        "rect", f"{name}: {size:,}", x=left, y=top, width=max(width - 1, 0.6), height=LEVEL - 2, **shade
    )
    fitting = [label for label in (f"{name} ({size:,})", f"{size:,}") if text_width(label) < width - 2]
    if fitting and size > 1:
        sheet.text(left + width / 2, top + LEVEL / 2 - 1, fitting[0], "middle")

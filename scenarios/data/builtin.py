"""Data that needs no file."""

import numpy as np

from wareyard.base import Floats, stream
from wareyard.scenarios.data.cells.column import Column
from wareyard.scenarios.data.source import Source

TOY_CLASS_ROWS = 200
TOY_GAP = 0.05  # from a point to the nearest border between classes


def digits() -> Source:
    """scikit-learn's copy of the 8 × 8 handwritten digits of Alpaydin and Kaynak (UCI)."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    label = Column("number", bunch.target.astype(float)).as_category()
    return Source({"label": label}, "label", pixels=bunch.images, white=16)


def hmr_toy(seed: int) -> Source:
    """The HMR paper's five regions of the plane: 1,000 training and 1,000 test points."""
    points = stream(seed, "hmr-toy").uniform((-2, -1), (2, 1.5), (40 * TOY_CLASS_ROWS, 2))
    label, margin = _toy_regions(points[:, 0], points[:, 1])
    by_class = [np.flatnonzero((label == k) & (margin > TOY_GAP))[: 2 * TOY_CLASS_ROWS] for k in range(5)]
    rows = np.stack(by_class, axis=1).ravel()
    columns = {
        "x1": Column("number", points[rows, 0]),
        "x2": Column("number", points[rows, 1]),
        "label": Column("number", label[rows]).as_category(),
    }
    return Source(columns, "label", is_test=np.arange(len(rows)) >= len(rows) // 2)


def _toy_regions(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Each point's class, and its distance from the nearest border.

    The rectangle is [−2, 2] × [−1, 1], under a strip. The S in its right half runs down from (1, 1):
    the left half of the circle about (1, 0.5), then the right half of the circle about (1, −0.5).
    """
    upper, lower = np.hypot(x - 1, y - 0.5), np.hypot(x - 1, y + 0.5)
    right_of_s = np.where(x < 1, upper < 0.5, lower >= 0.5)
    label = np.select([y > 1, x < 0], [4, y < 0], 2 + right_of_s).astype(float)
    to_ends = np.min([np.hypot(x - 1, y - end) for end in (-1, 0, 1)], axis=0)
    to_s = np.minimum(np.abs(np.where(x < 1, upper, lower) - 0.5), to_ends)
    inside = np.minimum(np.abs(x), np.where(x < 0, np.abs(y), to_s))
    return label, np.where(y > 1, y - 1, np.minimum(1 - y, inside))

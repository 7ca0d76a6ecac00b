"""The intervals and the fronts that the figures show."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from wareyard.report.toolkit.charts import Point


def mean_interval(values: Sequence[float], share: bool = False) -> tuple[float, float | None, float | None]:
    """The mean, and Student's 95% interval for it, which is cut off at zero unless a value is negative.

    That of a `share` also ends at 1.
    """
    from scipy.special import stdtrit

    mean = float(np.mean(values))
    if len(values) < 2:
        return mean, None, None
    half = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values)))
    low = mean - half if min(values) < 0 else max(mean - half, 0)
    return mean, low, min(mean + half, 1) if share else mean + half


def pareto_front(points: Iterable[Point], higher_is_better: bool = False) -> list[Point]:
    """The points that no other matches on both cost (x) and result (y) while beating it on one, by cost."""
    sign = -1 if higher_is_better else 1
    front: list[Point] = []
    for point in sorted(points, key=lambda point: (point.x, sign * point.y)):
        if not front or sign * point.y < sign * front[-1].y or point[:2] == front[-1][:2]:
            front.append(point)
    return front

"""The intervals and the fronts that the figures show."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from wareyard.report.toolkit.charts import Point

Interval = tuple[float, float | None, float | None]  # a mean, and its two ends


def mean_interval(values: Sequence[float], share: bool = False) -> Interval:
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


def reach_of(intervals: Iterable[Interval], anchor: float) -> tuple[float, float]:
    """The least and the greatest mean that can share an axis with `anchor`, and leave its neighbours apart.

    Means join in order of their distance. One stays out if the empty stretch before it would be twice as long
    as all that is on the axis, intervals included, and over a quarter of the value at which it begins.
    """
    least = greatest = start = end = anchor
    for mean, low, high in sorted(intervals, key=lambda each: abs(each[0] - anchor)):
        gap, edge = max((mean - end, end), (start - mean, start))
        if start == end or gap <= max(2 * (end - start), abs(edge) / 4):
            least, greatest = min(least, mean), max(greatest, mean)
            start, end = min(start, mean if low is None else low), max(end, mean if high is None else high)
    return least, greatest


def pareto_front(points: Iterable[Point], higher_is_better: bool = False) -> list[Point]:
    """The points that no other matches on both cost (x) and result (y) while beating it on one, by cost."""
    sign = -1 if higher_is_better else 1
    front: list[Point] = []
    for point in sorted(points, key=lambda point: (point.x, sign * point.y)):
        if not front or sign * point.y < sign * front[-1].y or point[:2] == front[-1][:2]:
            front.append(point)
    return front

"""A sweep's figures: each setting's result against what it cost. Each point opens its setting's cells."""

from collections.abc import Sequence
from dataclasses import replace

from wareyard.report.costs import FRONT, choice_of_bytes, off_the_front
from wareyard.report.sweep_settings import Setting, Settings, named
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cell
from wareyard.report.toolkit.charts import Point, Series, plot
from wareyard.report.toolkit.statistics import pareto_front
from wareyard.report.toolkit.svg import COLOURS

MAX_POINTS = 300

Placed = Sequence[tuple[Setting, Point]]


class Figures:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # A line runs along the first key that has numbers, such as a budget.
        values = {key: {setting.values[key] for setting in settings.all} for key in settings.keys}
        numeric = (key for key, seen in values.items() if not any(isinstance(each, str) for each in seen))
        self._along = next((key for key in numeric if len(values[key]) > 1), None)

    def by_cost(self) -> tuple[list[Block], list[Block]]:
        """The figures of bytes, and those of the other costs."""
        figures = {name: self._figure(name, *cost) for name, cost in self._settings.columns.costs.items()}
        first = figures.pop(next(iter(figures)))
        if in_all := figures.pop("loss-all-bytes", None):
            first = [choice_of_bytes(first, in_all)]
        return first, [figure for each in figures.values() for figure in each]

    def along_key(self) -> list[Block]:
        if (key := self._along) is None:
            return []
        values = [point.x for _, point in self._points(key) if point.x > 0]
        wide = bool(values) and max(values) > 20 * min(values)
        axis = Axis(key, "bytes" if key.endswith("bytes") else "number", log=wide)
        return self._figure("result-by-setting", key, axis)

    def _label(self, setting: Setting, without: str | None = None) -> str:
        said = [named(key, value) for key, value in setting.values.items() if key != without]
        return ", ".join([setting.method, *said] if not said or self._settings.compare else said)

    def _points(self, column: str) -> Placed:
        return [
            (setting, Point(x, *setting.result, self._label(setting), setting.target))
            for setting in self._settings.all
            if (x := setting.mean(column)) is not None
        ]

    def _figure(self, name: str, column: str, axis: Axis) -> list[Block]:
        settings, placed = self._settings, self._points(column)
        if not placed:
            return []
        series, points = self._series(placed), [point for _, point in placed]
        caption = f"Mean {settings.metric} against {axis.label}"
        if any(point.low is not None for point in points):
            caption += f", with 95% intervals over {'users' if settings.over_users else 'seeds'}"
        caption += "."
        apart = {s.method: None for s, _ in placed if name == "loss-bytes" and s.mean("costly_elsewhere.{}")}
        # Such a method can still be compared with itself.
        comparable = [point for setting, point in placed if setting.method not in apart]
        if column != self._along and len(comparable or points) > 1:
            front = pareto_front(comparable or points, settings.columns.higher_is_better)
            series.append(Series("Pareto front", front, "front"))
            caption += f" {FRONT}{off_the_front(list(apart) if comparable else [])}"
        if len(placed) < len(settings.all):
            caption += " Settings that have no such value are left out."
        caption += " A point opens its cells."
        levels = self._levels()
        means = [*(point.y for point in points), *levels.values()]
        result = replace(settings.axis, log=0 < 4 * min(means) < max(means))
        if min(means) > 0:  # A few seeds give intervals so wide that they would flatten the means.
            result = replace(result, window=(min(means) / 2, 2 * max(means)))
        return [plot(name, caption, series, axis, result, levels, MAX_POINTS)]

    def _levels(self) -> dict[str, float]:
        """A reference is one line only if no varied key moves it."""
        means = {
            label: {each.mean(column) for each in self._settings.all}
            for label, column in self._settings.columns.levels.items()
        }
        return {
            label: level
            for label, found in means.items()
            if len(found) == 1 and (level := found.pop()) is not None
        }

    def _series(self, placed: Placed) -> list[Series]:
        """A line for each combination of the other keys or, if those are too many, points by the first."""
        lines: dict[str, list[Point]] = {self._label(each, self._along): [] for each in self._settings.all}
        if len(lines) <= len(COLOURS):
            for setting, point in sorted(
                placed, key=lambda pair: _rank(pair[0].values.get(self._along or ""))
            ):
                lines[self._label(setting, self._along)].append(point)
            return [Series(name, points) for name, points in lines.items()]
        groups: dict[str, list[Point]] = {}
        key = next((key for key in self._settings.keys if key != self._along), None)
        for setting, point in placed:
            name = setting.method if self._settings.compare or not key else named(key, setting.values[key])
            groups.setdefault(name, []).append(point)
        return [Series(name, points, "points") for name, points in groups.items()]


def _rank(value: Cell) -> float:
    """A lifted limit comes after every number."""
    return value if isinstance(value, int | float) else float("inf")

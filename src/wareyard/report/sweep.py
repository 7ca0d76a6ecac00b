"""A sweep's report: each setting's result against what it cost, as means over the seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from wareyard.folders import RunFolder
from wareyard.report import seeds as by_seed
from wareyard.report.details import read_details
from wareyard.report.market import EXPOSURE, QUERY_BYTES, interval_over, last_losses, loss_axis
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cell, Headline, Section, Table
from wareyard.report.toolkit.charts import Point, Series, plot
from wareyard.report.toolkit.document import FIGURES_FOLDER, write_document
from wareyard.report.toolkit.statistics import mean_interval, pareto_front
from wareyard.report.toolkit.svg import COLOURS

Row = Mapping[str, Any]

NEAR = 0.02  # A result within this share of the best counts as matching it.
_TABLES = ("failures", "settings", "result-by-setting", "paired", "paired-settings")


class _Columns(NamedTuple):
    """Where one kind of run keeps its figures in the table. {} stands for a method."""

    result: str
    costs: dict[str, tuple[str, Axis]]  # by the figure's name; bytes come first
    levels: dict[str, str]
    higher_is_better: bool


_MARKET = _Columns(
    "loss.{}",
    {
        "loss-bytes": ("query_bytes.{}", QUERY_BYTES),
        "loss-seconds": ("query_seconds.{}", Axis("virtual seconds a query", include=(0,))),
        "loss-exposure": ("exposure.{}", EXPOSURE),
        "loss-setup-exposure": ("exposure.setup", replace(EXPOSURE, label="exposure in the set-up")),
    },
    {"oracle": "loss.oracle"},
    higher_is_better=False,
)
_HMR = _Columns(
    "calibration.{}.accuracy",
    {
        "accuracy-bytes": ("calibration.{}.bytes", Axis("bytes of calibration", "bytes", log=True)),
        "accuracy-examples": ("calibration.{}.examples", Axis("examples sent", "count")),
        "accuracy-exposure": ("exposure.{}", EXPOSURE),
    },
    {"pooled": "accuracy.pooled", "uncalibrated": "accuracy.before"},
    higher_is_better=True,
)


@dataclass(frozen=True)
class _Setting:
    """One method under one combination of values, with a row for each seed."""

    values: dict[str, Cell]
    method: str
    rows: list[Row]
    result: tuple[float, float | None, float | None]

    def mean(self, column: str) -> float | None:
        values = [row.get(column.replace("{}", self.method)) for row in self.rows]
        return None if None in values else fmean(value for value in values if value is not None)


def write_sweep_report(
    folder: Path, name: str, keys: Sequence[str], rows: Sequence[Row], compare: bool
) -> Path:
    """`rows` are those of results.csv as they may be shared, and `keys` its varied columns.

    No row's `folder` is shown: it is a hash of the scenario, against which a guess of the seed can be tried.
    """
    scored = [row for row in rows if row.get("loss", row.get("accuracy.after")) is not None]
    if len({row["metric"] for row in scored}) == 1:
        sections = _SweepResults(folder, keys, scored, compare).sections()
        sections[1:1] = by_seed.sections(keys, scored)
    else:
        reason = (
            "The cells have different metrics, so they are not drawn together."
            if scored
            else "No cell has a result."
        )
        sections = [Section("Result", [reason])]
    columns = (*keys, "repeat", "status")
    cells = [[number, *(row[name] for name in columns)] for number, row in enumerate(rows, 1)]
    if failed := [cell[:-1] for cell in cells if cell[-1] == "failed"]:
        caption = "Cells that failed. results.csv says why, and running the sweep again tries them again."
        sections.append(Section("Failures", [Table("failures", caption, ("cell", *columns[:-1]), failed)]))
    listed = Table("cells", "Every cell", ("cell", *columns), cells, folded=True)
    where = (
        "results.csv has these cells in the same order, with their figures, seeds and folders. It also has "
        "any setting that is only numbered here, such as a path. Each folder is a whole run, with a report."
    )
    sections.append(Section("Cells", [where, listed]))
    facts = [f"{len(rows):,} cells", *([f"{len(failed):,} failed"] if failed else []), *keys]
    # What an earlier page had and this one lacks would stay, and one of 0.2.0 may hold a seed or a path.
    for stale in (*_TABLES, *_MARKET.costs, *_HMR.costs):
        for kind in ("csv", "svg"):
            (folder / FIGURES_FOLDER / f"{stale}.{kind}").unlink(missing_ok=True)
    return write_document(folder, f"A sweep: {name}", " · ".join(facts), sections)


class _SweepResults:
    def __init__(self, folder: Path, keys: Sequence[str], rows: Sequence[Row], compare: bool) -> None:
        metric = rows[0]["metric"]
        self._folder, self._keys = folder, keys
        self._columns = _HMR if metric == "accuracy" else _MARKET
        self._axis = Axis(metric, "percent") if metric == "accuracy" else loss_axis(metric)
        self._over_users = self._columns is _MARKET and len({row["repeat"] for row in rows}) == 1

        prefix, suffix = next(iter(self._columns.costs.values()))[0].split("{}")
        lanes = [name[len(prefix) :].removesuffix(suffix) for name in rows[0] if name.startswith(prefix)]
        lanes = [lane for lane in lanes if lane != "random"]  # Its loss would flatten every figure.
        groups: dict[tuple[tuple[Cell, ...], str], list[Row]] = {}
        for row in rows:
            for method in dict.fromkeys([row["method"], *(lanes if compare else ())]):
                if row.get(self._columns.result.format(method)) is not None:
                    groups.setdefault((tuple(row[key] for key in keys), method), []).append(row)
        self._settings = [
            _Setting(dict(zip(keys, values, strict=True)), method, seeds, self._result(method, seeds))
            for (values, method), seeds in groups.items()
        ]
        self._names_method = compare
        # A line runs along the first key that has numbers, such as a budget.
        numeric = [key for key in keys if all(not isinstance(row[key], str) for row in rows)]
        self._along = next((key for key in numeric if len({row[key] for row in rows}) > 1), None)

    def sections(self) -> list[Section]:
        first, *others = (self._figure(name, *cost) for name, cost in self._columns.costs.items())
        return [
            Section("Result", [*first, *self._along_key()], self._headlines()),
            Section("Other costs", [figure for each in others for figure in each]),
            Section("Settings", [self._table()]),
        ]

    def _result(self, method: str, seeds: Sequence[Row]) -> tuple[float, float | None, float | None]:
        if not self._over_users:
            return mean_interval([row[self._columns.result.format(method)] for row in seeds])
        details = read_details(RunFolder(self._folder / seeds[0]["folder"]).details, "market")
        return interval_over(last_losses(details["queries"][method]).values())

    def _label(self, setting: _Setting, without: str | None = None) -> str:
        named = [_named(key, value) for key, value in setting.values.items() if key != without]
        return ", ".join([setting.method, *named] if not named or self._names_method else named)

    def _points(self, column: str) -> list[tuple[_Setting, Point]]:
        return [
            (setting, Point(x, *setting.result, self._label(setting)))
            for setting in self._settings
            if (x := setting.mean(column)) is not None
        ]

    def _headlines(self) -> list[Headline]:
        column, axis = next(iter(self._columns.costs.values()))
        points = [point for _, point in self._points(column)]
        front = pareto_front(points, self._columns.higher_is_better)
        best = next(point for point in front if point.y == front[-1].y)
        cheap = next(point for point in front if abs(point.y - best.y) <= NEAR * abs(best.y))
        show = self._axis.show
        return [
            Headline(show(best.y), f"the best {self._axis.label}, for {axis.show(best.x)}", best.label),
            Headline(
                axis.show(cheap.x),
                f"the least that comes within {NEAR:.0%} of it: {show(cheap.y)}",
                cheap.label,
            ),
        ]

    def _along_key(self) -> list[Block]:
        if (key := self._along) is None:
            return []
        values = [point.x for _, point in self._points(key) if point.x > 0]
        wide = bool(values) and max(values) > 20 * min(values)
        axis = Axis(key, "bytes" if key.endswith("bytes") else "number", log=wide)
        return self._figure("result-by-setting", key, axis)

    def _figure(self, name: str, column: str, axis: Axis) -> list[Block]:
        placed = self._points(column)
        if not placed:
            return []
        series = self._series(placed)
        points = [point for _, point in placed]
        caption = f"Mean {self._axis.label} against {axis.label}"
        if any(point.low is not None for point in points):
            caption += f", with 95% intervals over {'users' if self._over_users else 'seeds'}"
        if column != self._along:
            series.append(
                Series("Pareto front", pareto_front(points, self._columns.higher_is_better), "front")
            )
            caption += ". The grey line is the Pareto front"
        if len(placed) < len(self._settings):
            caption += ". Settings that have no such value are left out"
        # A reference is one line only if no varied key moves it.
        means = {
            label: {each.mean(column) for each in self._settings}
            for label, column in self._columns.levels.items()
        }
        levels = {
            label: level
            for label, found in means.items()
            if len(found) == 1 and (level := found.pop()) is not None
        }
        lowest = min([*(point.y if point.low is None else point.low for point in points), *levels.values()])
        wide = 0 < 4 * lowest < max(point.y for point in points)
        return [plot(name, f"{caption}.", series, axis, replace(self._axis, log=wide), levels)]

    def _series(self, placed: Sequence[tuple[_Setting, Point]]) -> list[Series]:
        """A line for each combination of the other keys or, if those are too many, points by the first."""
        names = list(dict.fromkeys(self._label(each, self._along) for each in self._settings))
        if len(names) <= len(COLOURS):
            ordered = sorted(placed, key=lambda pair: _rank(pair[0].values.get(self._along or "")))
            return [
                Series(name, [p for each, p in ordered if self._label(each, self._along) == name])
                for name in names
            ]
        groups: dict[str, list[Point]] = {}
        for setting, point in placed:
            key = next((key for key in self._keys if key != self._along), None)
            name = setting.method if self._names_method or not key else _named(key, setting.values[key])
            groups.setdefault(name, []).append(point)
        return [Series(name, points, "points") for name, points in groups.items()]

    def _table(self) -> Table:
        costs = [cost for cost in self._columns.costs.values() if self._points(cost[0])]
        rows = [
            (
                *each.values.values(),
                each.method,
                len(each.rows),
                *each.result,
                *(each.mean(c) for c, _ in costs),
            )
            for each in self._settings
        ]
        columns = (
            *self._keys,
            "method",
            "seeds",
            self._axis.label,
            "low",
            "high",
            *(a.label for _, a in costs),
        )
        return Table("settings", "Each setting's means over its seeds.", columns, rows)


def _named(key: str, value: Cell) -> str:
    return str(value) if key.endswith(".method") else f"{key}={'null' if value is None else value}"


def _rank(value: Cell) -> float:
    """A lifted limit comes after every number."""
    return value if isinstance(value, int | float) else float("inf")

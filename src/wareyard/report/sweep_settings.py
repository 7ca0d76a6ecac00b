"""A sweep's cells, gathered into settings: one method under one combination of values, over the seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from wareyard.folders import RunFolder
from wareyard.report.costs import ALL_BYTES, EXPOSURE, QUERY_BYTES
from wareyard.report.details import read_details
from wareyard.report.standings import ByUser, interval_over, last_losses, loss_axis
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Cell, Link, Linked, links_to
from wareyard.report.toolkit.statistics import Interval

Row = Mapping[str, Any]  # a cell's, with its number under "cell"


class Columns(NamedTuple):
    """Where one kind of run keeps its figures in the table. {} stands for a method."""

    result: str
    costs: dict[str, tuple[str, Axis]]  # by the figure's name; bytes come first
    levels: dict[str, str]
    higher_is_better: bool

    def names(self, row: Row) -> list[str]:
        """Of all that has a result in this cell, its own method first."""
        prefix, suffix = self.result.split("{}")
        found = [
            column[len(prefix) : len(column) - len(suffix)]
            for column, value in row.items()
            if value is not None and column.startswith(prefix) and column[len(prefix) :].endswith(suffix)
        ]
        return sorted(found, key=lambda name: name != row["method"])


MARKET = Columns(
    "loss.{}",
    {
        "loss-bytes": ("query_bytes.{}", QUERY_BYTES),
        "loss-seconds": ("query_seconds.{}", Axis("virtual seconds a query", include=(0,))),
        "loss-exposure": ("exposure.{}", EXPOSURE),
        "loss-setup-exposure": ("exposure.setup", replace(EXPOSURE, label="exposure in the set-up")),
        "loss-all-bytes": ("all_bytes.{}", ALL_BYTES),
    },
    {"oracle": "loss.oracle"},
    higher_is_better=False,
)
HMR = Columns(
    "calibration.{}.accuracy",
    {
        "accuracy-bytes": ("calibration.{}.bytes", Axis("bytes of calibration", "bytes", log=True)),
        "accuracy-examples": ("calibration.{}.examples", Axis("examples sent", "count")),
        "accuracy-exposure": ("exposure.{}", EXPOSURE),
    },
    {"pooled": "accuracy.pooled", "uncalibrated": "accuracy.before"},
    higher_is_better=True,
)


def columns_of(metric: str) -> Columns:
    return HMR if metric == "accuracy" else MARKET


def spelt(value: Cell) -> str:
    return "null" if value is None else str(value)


def named(key: str, value: Cell) -> str:
    return str(value) if key.endswith(".method") else f"{key}={spelt(value)}"


@dataclass(frozen=True)
class Setting:
    """It has a row for each seed that gave a result."""

    values: dict[str, Cell]
    method: str
    rows: list[Row]
    result: Interval

    @property
    def is_own(self) -> bool:
        """Whether the method is the scenario's own, and not one that it is compared with."""
        return bool(self.method == self.rows[0]["method"])

    @property
    def name(self) -> str:
        return ", ".join(named(*pair) for pair in self.values.items()) or self.method

    @property
    def target(self) -> str:
        return f"cell-{self.rows[0]['cell']}"

    @property
    def cells(self) -> Linked:
        """A link to each of its cells or, if they follow one another, to the first."""
        numbers = [row["cell"] for row in self.rows]
        first, last = numbers[0], numbers[-1]
        if last - first >= len(numbers):
            return Linked("cells ", links_to("cell", numbers))
        return Linked(Link(f"cell {first}" if first == last else f"cells {first}–{last}", self.target))

    def mean(self, column: str) -> float | None:
        values = [row.get(column.replace("{}", self.method)) for row in self.rows]
        return None if None in values else fmean(value for value in values if value is not None)

    def by_seed(self, column: str) -> dict[int, float]:
        return {row["repeat"]: row[column.replace("{}", self.method)] for row in self.rows}


class Settings:
    """`rows` are those that have a result, all in one metric. With `compare`, every lane has settings."""

    def __init__(self, folder: Path, keys: Sequence[str], rows: Sequence[Row], compare: bool) -> None:
        self._folder, self.keys, self.compare = folder, keys, compare
        self.metric: str = rows[0]["metric"]
        self.columns, self.axis = columns_of(self.metric), loss_axis(self.metric)
        self.seeds = len({row["repeat"] for row in rows})
        self.over_users = self.columns is MARKET and self.seeds == 1
        cost = next(iter(self.columns.costs.values()))[0]
        groups: dict[tuple[tuple[Cell, ...], str], list[Row]] = {}
        for row in rows:
            for method in self.columns.names(row) if compare else [row["method"]]:
                # A random pick's loss would flatten every figure.
                if method == row["method"] or (
                    method != "random" and row.get(cost.format(method)) is not None
                ):
                    groups.setdefault((tuple(row[key] for key in keys), method), []).append(row)
        self.all = [
            Setting(dict(zip(keys, values, strict=True)), method, seeds, self._result(method, seeds))
            for (values, method), seeds in groups.items()
        ]
        self.own = [setting for setting in self.all if setting.is_own]

    def by_user(self, method: str, row: Row) -> tuple[ByUser, list[dict[str, Any]]]:
        """A market's losses in one cell, and that cell's users."""
        details = read_details(RunFolder(self._folder / row["folder"]).details, "market")
        return last_losses(details["queries"][method]), details["users"]

    def _result(self, method: str, seeds: Sequence[Row]) -> Interval:
        if self.over_users:
            return interval_over(self.by_user(method, seeds[0])[0].values(), self.metric)
        return interval_over((row[self.columns.result.format(method)] for row in seeds), self.metric)

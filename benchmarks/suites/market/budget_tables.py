"""The table and the picture of the budget guide."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from benchmarks.figures.markdown import table
from benchmarks.suites.market.budget import BUDGETS, METHODS, SEEDS
from wareyard.methods.paired import paired_test
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.charts import Point, Series, plot

Values = Mapping[str, Any]
SHOWN = (5000, 50_000)


def _by_seed(values: Values, method: str, column: str, budget: int) -> list[float]:
    return [values[f"budget/{seed}"][method][column][BUDGETS.index(budget)] for seed in SEEDS]


def study(values: Values) -> str:
    def row(budget: int, method: str) -> list[str]:
        loss, spent, cut, total = (
            fmean(_by_seed(values, method, column, budget))
            for column in ("loss", "query_bytes", "queries.cut_short", "queries.total")
        )
        return [f"{budget // 1000} KB", f"`{method}`", f"{loss:.2f}", f"{spent:,.0f}", f"{cut / total:.0%}"]

    heads = "Budget", "Method", "RMSE", "Bytes spent", "Searches cut short"
    return table(heads, (row(budget, method) for budget in SHOWN for method in METHODS))


def picture(values: Values) -> str:
    def point(method: str, budget: int) -> Point:
        mean, low, high, *_ = paired_test(_by_seed(values, method, "loss", budget))
        return Point(budget, mean, max(low, 0), high)

    series = [Series(method, [point(method, budget) for budget in BUDGETS]) for method in METHODS]
    axes = Axis("bytes that a query may take", "bytes", log=True), Axis("RMSE", log=True)
    return plot("budget", "Mean RMSE against the budget, with 95% intervals over seeds", series, *axes).svg


BLOCKS = {"budget-study": study}
PICTURES = {"guides/budget.svg": picture}

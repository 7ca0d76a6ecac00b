"""The part of a market's page that sets its methods beside each other, and estimates beside the truth."""

from wareyard.report import verdicts
from wareyard.report.standings import Standings
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cell, Section, Table, Unit
from wareyard.report.toolkit.charts import Bar, dots
from wareyard.report.verdicts import Summary, Test

TEST_COLUMNS = ("difference", "low", "high", "p", "pairs", "evidence")


def cells_of(test: Test, metric: str) -> tuple[Cell, ...]:
    return test["difference"], *verdicts.ends(test, metric), test["p"], test["pairs"], verdicts.strength(test)


def units_of(metric: str) -> dict[str, Unit]:
    """For a table that has `TEST_COLUMNS`."""
    return dict.fromkeys(TEST_COLUMNS[:3], "points" if metric in verdicts.SHARES else "number")


def section(standings: Standings, summary: Summary) -> Section:
    how = (
        "A paired test compares two methods user by user, so that the differences among users cancel. "
        "Users who draw on the same parts of the data count for less. A difference is clear if p is below "
        "0.05, and otherwise within noise. p is not corrected for the number of rivals."
    )
    if not all("parts" in user for user in standings.users):
        how += " This run is older: a test that its summary lacks takes the users to be independent."
    said = [*verdicts.defeats(summary), *verdicts.undefeated(summary), *verdicts.few_labels(summary)]
    blocks = [*_gaps(standings), *[said] * bool(said), *_paired(summary), *_estimates(summary)]
    return Section("Comparisons", [how, *blocks] if blocks else [])


def _gaps(standings: Standings) -> list[Block]:
    first, metric = standings.ranked[0], standings.metric
    items = [
        Bar(name, test["difference"], *verdicts.ends(test, metric), standings.style(name))
        for name in standings.loss
        if name != first and (test := standings.test(name, first))["pairs"]
    ]
    near = [bar.value for bar in items if not standings.axis.beyond(standings.mean(bar.label))]
    unit = units_of(metric)["difference"]
    axis = Axis("difference", unit, include=(0,), reach=(min([0, *near]), max([0, *near])))
    caption = (
        f"Each one's {metric} less that of {first}{', in percentage points' * (unit == 'points')}, with "
        f"the 95% interval of a paired test. Right of zero, {first} is better. A difference is clear if its "
        "interval misses zero."
    )
    items.sort(key=lambda bar: bar.value)
    return (
        [dots("gaps", caption, items, axis if near else Axis("difference", unit, include=(0,)))]
        if items
        else []
    )


def _paired(summary: Summary) -> list[Block]:
    metric = summary["metric"]
    rows = [
        (method, rival, test["rows"], *cells_of(test, metric))
        for method, rivals in summary.get("paired", {}).items()
        for rival, test in rivals.items()
    ]
    if not rows:
        return []
    caption = f"The {metric} of {rows[0][0]} less each rival's. Above zero, the rival is better"
    columns = ("method", "against", "rows", *TEST_COLUMNS)
    shown = ("against", *["rows"] * any(row[2] != "all" for row in rows), *TEST_COLUMNS)
    return [Table("paired", caption, columns, rows, folded=True, units=units_of(metric), shown=shown)]


def _estimates(summary: Summary) -> list[Block]:
    rows = [
        (lane, each["queries"], each["ratio"], each["coverage"], summary["queries"][lane]["untrusted"])
        for lane, each in summary.get("estimates", {}).items()
    ]
    caption = (
        "What users were told to expect: the median of the estimate over the real loss, the share of the 90% "
        "intervals that hold the real loss, and the queries that were told to trust nothing in the market."
    )
    columns = ("method", "estimates", "estimate over loss", "coverage", "untrusted")
    table = Table("estimates", caption, columns, rows, units={"coverage": "percent"})
    return [*verdicts.estimates(summary), table] if rows else []

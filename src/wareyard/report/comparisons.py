"""The part of a market's page that sets its method beside the others, and its estimates beside the truth."""

from wareyard.report import verdicts
from wareyard.report.toolkit.blocks import Block, Cell, Section, Table
from wareyard.report.verdicts import Summary, Test

TEST_COLUMNS = ("difference", "low", "high", "p", "pairs", "evidence")


def cells_of(test: Test) -> tuple[Cell, ...]:
    return *(test[column] for column in TEST_COLUMNS[:-1]), verdicts.strength(test)


def lead(summary: Summary) -> list[Block]:
    """What a reader must see before any figure."""
    speakers = verdicts.untrusted, verdicts.defeats, verdicts.undefeated, verdicts.estimates, verdicts.caveats
    said = [sentence for speak in speakers for sentence in speak(summary)]
    return [said] if said else []


def sections(summary: Summary) -> list[Section]:
    blocks = [*_paired(summary), *_few_labels(summary), *_estimates(summary)]
    return [Section("Comparisons", blocks)] if blocks else []


def _paired(summary: Summary) -> list[Block]:
    rows = [
        (method, rival, test["rows"], *cells_of(test))
        for method, rivals in summary.get("paired", {}).items()
        for rival, test in rivals.items()
    ]
    caption = (
        f"The method's {summary['metric']} less each rival's, user by user, with a 95% interval. Above zero, "
        "the rival is better. Users who draw on the same parts count for less. A difference is clear if p is "
        "below 0.05; p is not corrected for the number of rivals."
    )
    return [Table("paired", caption, ("method", "against", "rows", *TEST_COLUMNS), rows)] if rows else []


def _few_labels(summary: Summary) -> list[Block]:
    said = " ".join(verdicts.few_labels(summary))
    return [said] if said else []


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
    return [Table("estimates", caption, columns, rows)] if rows else []

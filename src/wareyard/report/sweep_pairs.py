"""A sweep's comparisons, paired by seed: cells of one seed share their split and their random draws."""

from collections.abc import Sequence

from wareyard.methods.paired import paired_test
from wareyard.report.comparisons import TEST_COLUMNS, cells_of, units_of
from wareyard.report.sweep_settings import Row, Setting, Settings, columns_of
from wareyard.report.toolkit.blocks import Block, Section, Table
from wareyard.report.verdicts import Test

_OPEN = 12  # rows; a longer table is folded
_HOW = "seed by seed, with a 95% interval. A difference is clear if p, which is not corrected, is below 0.05."


def section(settings: Settings) -> Section:
    return Section("Comparisons", [*_methods(settings), *_settings(settings)] if settings.seeds > 1 else [])


def against_rivals(setting: Setting) -> dict[str, Test]:
    """Its method's result less each rival's."""
    gaps: dict[str, list[float]] = {}
    for row in setting.rows:
        for rival, gap in gaps_in(row).items():
            gaps.setdefault(rival, []).append(gap)
    return {rival: _tested(each) for rival, each in gaps.items()}


def between(one: Setting, other: Setting, column: str) -> Test | None:
    """One's result less the other's, on the seeds that both have."""
    theirs = other.by_seed(column)
    gaps = [value - theirs[seed] for seed, value in one.by_seed(column).items() if seed in theirs]
    return _tested(gaps) if gaps else None


def gaps_in(row: Row) -> dict[str, float]:
    """A cell's own paired difference comes first, since a rival may be scored on fewer users or rows."""
    columns = columns_of(row["metric"])
    results = {name: row[columns.result.format(name)] for name in columns.names(row)}
    own = results.pop(row["method"])
    paired = {rival: row.get(f"paired.{row['method']}.{rival}.difference") for rival in results}
    return {rival: own - results[rival] if gap is None else gap for rival, gap in paired.items()}


def _methods(settings: Settings) -> list[Block]:
    metric = settings.metric
    found = [
        (*setting.values.values(), setting.method, rival, *cells_of(test, metric))
        for setting in settings.own
        for rival, test in against_rivals(setting).items()
    ]
    caption = f"The method's {metric} less each rival's under the same setting, {_HOW}"
    columns = (*settings.keys, "method", "against", *TEST_COLUMNS)
    shown = [name for name in columns if name not in ("method", "pairs")]
    return (
        [Table("paired", caption, columns, found, len(found) > _OPEN, units_of(metric), shown)]
        if found
        else []
    )


def _settings(settings: Settings) -> list[Block]:
    (first, *others), metric = settings.own, settings.metric
    found = [
        (*setting.values.values(), *cells_of(test, metric))
        for setting in others
        if (test := between(setting, first, settings.columns.result))
    ]
    caption = f"Each setting's {metric} less that of the first ({first.name}), {_HOW}"
    table = Table(
        "paired-settings",
        caption,
        (*settings.keys, *TEST_COLUMNS),
        found,
        len(found) > _OPEN,
        units_of(metric),
    )
    return [table] if found else []


def _tested(gaps: Sequence[float]) -> Test:
    return paired_test(gaps)._asdict()

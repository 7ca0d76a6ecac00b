"""A sweep's comparisons, paired by seed: cells of one seed share their split and their random draws."""

from collections.abc import Mapping, Sequence
from typing import Any

from wareyard.methods.paired import paired_test
from wareyard.report.comparisons import TEST_COLUMNS, cells_of
from wareyard.report.toolkit.blocks import Block, Cell, Section, Table

Row = Mapping[str, Any]
Settings = Mapping[tuple[Cell, ...], Mapping[int, Row]]  # the rows of each combination of values, by repeat

_HOW = "seed by seed, with a 95% interval. A difference is clear if p, which is not corrected, is below 0.05."


def sections(keys: Sequence[str], rows: Sequence[Row]) -> list[Section]:
    """`rows` are those of the page that have a result, all in one metric."""
    if len({row["repeat"] for row in rows}) < 2:
        return []
    settings: dict[tuple[Cell, ...], dict[int, Row]] = {}
    for row in rows:
        settings.setdefault(tuple(row[key] for key in keys), {})[row["repeat"]] = row
    metric = rows[0]["metric"]
    blocks = [*_methods(keys, settings, metric), *_settings(keys, settings, metric)]
    return [Section("Comparisons", blocks)] if blocks else []


def _methods(keys: Sequence[str], settings: Settings, metric: str) -> list[Block]:
    found = []
    for values, seeds in settings.items():
        gaps: dict[str, list[float]] = {}
        for row in seeds.values():
            for rival, gap in _gaps(row).items():
                gaps.setdefault(rival, []).append(gap)
        method = next(iter(seeds.values()))["method"]
        found += [(*values, method, rival, *_tested(each)) for rival, each in gaps.items()]
    caption = f"The method's {metric} less each rival's under the same setting, {_HOW}"
    return [Table("paired", caption, (*keys, "method", "against", *TEST_COLUMNS), found)] if found else []


def _gaps(row: Row) -> dict[str, float]:
    """A cell's own paired difference comes first, since a rival may be scored on fewer users or rows."""
    prefix, suffix = ("calibration.", ".accuracy") if row["metric"] == "accuracy" else ("loss.", "")
    results = {
        name.removeprefix(prefix).removesuffix(suffix): value
        for name, value in row.items()
        if name.startswith(prefix)
        and name.endswith(suffix)
        and name != "calibration.accuracy"
        and value is not None
    }
    own = results.pop(row["method"])
    paired = {rival: row.get(f"paired.{row['method']}.{rival}.difference") for rival in results}
    return {rival: own - results[rival] if gap is None else gap for rival, gap in paired.items()}


def _settings(keys: Sequence[str], settings: Settings, metric: str) -> list[Block]:
    column = "accuracy.after" if metric == "accuracy" else "loss"
    (reference, first), *others = settings.items()
    found = [
        (*values, *_tested(gaps))
        for values, seeds in others
        if (gaps := [row[column] - first[seed][column] for seed, row in seeds.items() if seed in first])
    ]
    named = ", ".join(
        f"{key}={'null' if value is None else value}" for key, value in zip(keys, reference, strict=True)
    )
    caption = f"Each setting's {metric} less that of the first ({named}), {_HOW}"
    return [Table("paired-settings", caption, (*keys, *TEST_COLUMNS), found)] if found else []


def _tested(gaps: Sequence[float]) -> tuple[Cell, ...]:
    return cells_of(paired_test(gaps)._asdict())

"""A sweep's rows as its page may show them: with no seed, path, cell's value or text of an error.

If one value of a key must be withheld, all are numbered. A seed is known only by its key's name.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from wareyard.api.sweeps.cells import Cell, as_shown
from wareyard.api.sweeps.table import Row
from wareyard.report.toolkit.blocks import Cell as Value
from wareyard.scenarios.config.schema import Scenario

# Each pattern is for a whole dotted key. Free text is withheld unless its key is listed here.
_NAMES = re.compile(  # of columns, parties, classes, roles, encodings and importable learners
    r"data\.(target|party|features|drop|numeric|categorical|time|classes|partition\.classes|users\.unseen)"
    r"|data\.(test|text\.columns|partition\.groups\..*)"
    r"|data\.derive\..*|data\.read\.(encoding|separator)|(network\.\w+|plugins)\.parties"
    r"|policy\.no_raw_rows_to|(developers|hmr)\.learners\.path"
)
_CODE = re.compile(r"metric|plugins\.\w+")
# Even a number is withheld under these.
_WITHHELD = re.compile(
    r"data\.(path|keep|columns|schema|offset|read\.(missing|sheet))(\..*)?|market\.load"
    r"|(?i:.*(seed|random_?state|\brng\b).*)"
)


def shareable_rows(cells: Sequence[Cell], rows: Sequence[Row]) -> list[Row]:
    """`rows` are the cells' in results.csv. `repeat` takes the seed's place, and counts from 1."""
    seeds = dict.fromkeys(cell.plan.scenario.seed for cell in cells)
    repeats = {seed: number for number, seed in enumerate(seeds, 1)}
    labels = {key: _labels(key, cells) for key in cells[0].chosen}
    return [
        {name: value for name, value in row.items() if name not in ("seed", "error")}
        # A finished cell's `metric` is the summary's name for it, which has no folder.
        | {key: labels[key][cell.values[key]] for key in labels if key != "metric" or row["digest"] is None}
        | {"repeat": repeats[cell.plan.scenario.seed]}
        for cell, row in zip(cells, rows, strict=True)
    ]


def _labels(key: str, cells: Sequence[Cell]) -> dict[Value, Value]:
    """For each of a key's values as results.csv has it, what the page says. They stay distinct."""
    chosen = {cell.values[key]: cell.chosen[key] for cell in cells}
    try:
        labels = {shown: as_shown(_public(key.replace('"', ""), value)) for shown, value in chosen.items()}
        if len(set(labels.values())) == len(labels):
            return labels
    except _WithheldError:
        pass
    return {shown: None if shown is None else f"value {number}" for number, shown in enumerate(chosen, 1)}


class _WithheldError(Exception):
    """Some part of a value may not be shown."""


def _public(key: str, value: Any) -> Any:
    """The value, with code named by its file alone."""
    if isinstance(value, Mapping):
        return {name: _public(f"{key}.{name}", each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_public(key, each) for each in value]
    if value is not None and _WITHHELD.fullmatch(key):
        raise _WithheldError
    if not isinstance(value, str) or value in _words() or _NAMES.fullmatch(key):
        return value
    if _CODE.fullmatch(key):
        return re.split(r"[/\\]", value)[-1]
    raise _WithheldError


@cache
def _words() -> frozenset[str]:
    """Every word that some setting offers as a choice."""

    def choices(schema: Any) -> Iterator[str]:
        if isinstance(schema, dict):
            yield from schema.get("enum", ())
            schema = list(schema.values())
        for each in schema if isinstance(schema, list) else ():
            yield from choices(each)

    return frozenset(choices(msgspec.json.schema(Scenario)))

"""Encodes new rows as an earlier run encoded its table."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from wareyard.base import Floats
from wareyard.scenarios.data.cells.column import find
from wareyard.scenarios.data.features.encode import encode_table
from wareyard.scenarios.data.io.read import read_source
from wareyard.scenarios.data.settings import DataSettings, Encoding


def recode(table: Any, encodings: Mapping[str, Mapping[str, Any]]) -> Floats:
    """`encodings` has the form of `[data.schema]`."""
    schema = msgspec.convert(encodings, dict[str, Encoding])
    settings = DataSettings(features=tuple(schema), schema=schema)
    source = read_source(settings, (), table, [])
    columns = {name: source.columns[find(name, source.columns, "the table")] for name in schema}
    rows = np.arange(len(source))
    return encode_table(columns, settings, rows, rows, []).X

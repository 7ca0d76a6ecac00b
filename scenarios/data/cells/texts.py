"""Cells of any type as trimmed texts. A duration becomes a number of seconds, however it was stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wareyard.errors import InputError
from wareyard.scenarios.data.cells.column import Cells
from wareyard.scenarios.data.notes import quote

DURATION = r"^(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)$"
NO_CLOCK = r"day|^(-|2[5-9]|[3-9]\d|\d{3})"  # what no time of day has
SECONDS = {"s": "e0 s", "ms": "e-3 s", "us": "e-6 s", "ns": "e-9 s"}  # An exponent needs no decimal mark.


def as_texts(name: str, cells: Cells, measured: bool) -> Cells:
    if pa.types.is_dictionary(cells.type) and pa.types.is_string_view(cells.type.value_type):
        cells = cells.cast(pa.dictionary(pa.int64(), pa.large_string()))  # Arrow cannot expand Polars' own
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    elif pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))  # in UTC
    elif pa.types.is_duration(cells.type) and measured:
        cells = _seconds(cells.cast(pa.int64()), cells.type.unit)
    try:
        text = cells.cast(pa.large_string())
    except pa.ArrowException:
        raise InputError(f"Column {quote(name)} holds {cells.type} values. List it in data.drop.") from None
    text = pc.utf8_trim_whitespace(pc.fill_null(text, ""))
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    if not measured or not pc.any(pc.match_substring(text, ":")).as_py():
        return text
    fits = pc.match_substring_regex(text, DURATION)
    if not pc.any(pc.match_substring_regex(text.filter(fits), NO_CLOCK)).as_py():
        return text
    days, sign, *clock = pc.extract_regex(text.filter(fits), DURATION).flatten()
    hours, minutes, seconds = (np.asarray(part.cast(pa.float64())) for part in clock)
    total = np.where(pc.equal(sign, "-"), -1, 1) * (3600 * hours + 60 * minutes + seconds)
    total += 86400 * np.asarray(pc.if_else(pc.equal(days, ""), "0", days).cast(pa.float64()))
    micros = pa.array([f"{each:.0f}" for each in total * 1e6])
    return pc.replace_with_mask(text, fits, _seconds(micros, "us").cast(text.type))


def _seconds(counts: Cells, unit: str) -> Cells:
    return pc.binary_join_element_wise(counts.cast(pa.string()), SECONDS[unit], "")

"""Reads dates and times as days since 1970. A time with an offset is moved to UTC.

Not by pandas or dateutil, which take labels such as 1-2-3 for dates.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wareyard.base import Floats
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.cells.column import Cells
from wareyard.scenarios.data.notes import quote

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:size]: str(number) for number, name in enumerate(MONTHS, 1) for size in (3, 4, 9)}
NAME = "|".join(MONTH_NUMBERS)
CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
YEAR = r"(?P<year>\d{4}|\d\d)"
PLAIN = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    rf"(?P<day>\d\d?)\.?[- ]?(?P<month>{NAME})\.?[- ,]*{YEAR}",
    rf"(?P<month>{NAME})\.? (?P<day>\d\d?),? {YEAR}",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
)
# Rewritten, the rarer ways to write a date become the plain ones.
RARER = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"\b(\d\d?)\.(\d\d)\.(\d\d ?[ap]m)$", r"\1:\2:\3"),
    (r"(\d)(?:st|nd|rd|th)(?: of)?\b", r"\1"),
    (r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]", r"\1-\2-\3"),
    (rf"^((?:{NAME})\.?[- ]\d{{4}})$", r"1 \1"),
)
EITHER_WAY = {
    "day-first": rf"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{YEAR}",
    "month-first": rf"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/]{YEAR}",
}


def read_dates(name: str, texts: Cells, order: str | None, loosely: bool = False) -> Floats:
    """NaN where a text is no date. `order` says how to read 01/02/2024; without it the column must show."""
    texts = pc.utf8_lower(texts)
    for pattern, usual in RARER if loosely else ():
        texts = pc.replace_substring_regex(texts, pattern, usual)
    days = _read(texts, f"^{CLOCK}$")
    for pattern in PLAIN:
        days = np.fmax(days, _read(texts, _with_clock(pattern)))
    readings = {way: _read(texts, _with_clock(pattern)) for way, pattern in EITHER_WAY.items()}
    first, second = readings.values()
    proven = [way for way, own in readings.items() if (~np.isnan(own) & np.isnan(first + second)).any()]
    if order or len(proven) == 1:
        return np.fmax(days, readings[order or proven[0]])
    unclear, either = np.abs(first - second) > 0, np.fmax(first, second)
    if unclear.any() and (~np.isnan(either)).mean() > 0.1:
        mixed = "Other values are in both orders, so write them all in one, such as 2024-01-31."
        advice = mixed if proven else 'Set data.read.dates to "day-first" or "month-first".'
        doubt = (
            f"In column {quote(name)}, {quote(texts[unclear.argmax()].as_py())} could be day or month first."
        )
        raise AmbiguousError(f"{doubt} {advice}", "read.dates", "day-first")
    return np.fmax(days, np.where(unclear, np.nan, either))


def _with_clock(date: str) -> str:
    return f"^{date}(?:(?:t|,? +){CLOCK})?$"


def _read(texts: Cells, pattern: str) -> Floats:
    result = np.full(len(texts), np.nan)
    fits = np.asarray(pc.match_substring_regex(texts, pattern))
    if not fits.any():
        return result
    found = pc.extract_regex(texts.filter(fits), pattern)
    parts = {field.name: part for field, part in zip(found.type, found.flatten(), strict=True)}

    def number(part: str, default: int = 0) -> Floats:
        if part not in parts:
            return np.full(len(found), float(default))
        coded = parts[part].dictionary_encode()
        distinct = [float(MONTH_NUMBERS.get(text, text) or default) for text in coded.dictionary.to_pylist()]
        return np.array(distinct)[np.asarray(coded.indices)]

    def equals(part: str, text: str) -> Floats:
        return np.asarray(pc.equal(parts[part], text).cast(pa.float64()))

    year, month, day = number("year", 1970), number("month", 1), number("day", 1)
    year += np.select([year < 69, year < 100], [2000, 1900])  # as POSIX reads two digits
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    hour = np.where(equals("half", ""), number("hour"), number("hour") % 12 + 12 * equals("half", "pm"))
    offset = (1 - 2 * equals("sign", "-")) * (60 * number("hours") + number("minutes"))
    seconds = dates.astype(np.int64) * 86400 + 60 * (60 * hour + number("minute") - offset) + number("second")
    result[fits] = np.where(real, seconds / 86400, np.nan)
    return result

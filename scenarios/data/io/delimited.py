"""Reads CSV and its relatives.

Separators, titles and headers are found here, and not by a library. `csv.Sniffer` and DuckDB's sniffer miss
forms that we read, and cannot serve Excel sheets.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wareyard.errors import InputError
from wareyard.scenarios.data.io.grid import HEAD_ROWS, read_grid
from wareyard.scenarios.data.io.header import Row
from wareyard.scenarios.data.io.table import RawTable
from wareyard.scenarios.data.limits import MAX_COLUMNS, check_table
from wareyard.scenarios.data.notes import Note, about_file, quote
from wareyard.scenarios.data.settings import ReadSettings
from wareyard.text import encoding_of

SEPARATORS = "\t;|,"  # On a tie the earlier wins: a comma between semicolons is a decimal comma.
MAX_LINE = 2**20
PADDING = rb'(?<!\0)\0++(?=[\t;|," \r\n])'  # as databases write fixed-width text, and some an empty value
WHOLE_LINE = (
    rb'(?m)^"((?:[^"\r\n]|"")*+)"(?=\r?$)'  # as Excel saves a file with another separator than its own
)


def read_delimited(name: str, data: bytes, reading: ReadSettings, notes: list[Note]) -> RawTable:
    data = _as_utf8(name, data, reading.encoding, notes).removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    if b"\0" in data:
        if b"\0" in (data := re.sub(PADDING, b"", data)) or re.search(rb"[\x01-\x08]", data):
            raise InputError(
                f"{quote(name)} is not a table that wareyard reads: it holds binary data. "
                "Save it as CSV, Parquet, xlsx or npz, or set data.read.encoding."
            )
        notes.append(about_file(name, " has values that end in NUL characters, which were removed."))
    if hint := re.match(rb'"?sep=([ -~\t])"?[\r\n]', data):  # Excel's
        data = data[hint.end() - 1 :]
    first = [line for line in data[:MAX_LINE].splitlines()[:HEAD_ROWS] if line]
    if first and all(re.fullmatch(WHOLE_LINE, line) and re.search(rb"[,;\t|]", line) for line in first):
        notes.append(about_file(name, " has each whole line in quotes, which were removed."))
        data = re.sub(WHOLE_LINE, lambda line: line[1].replace(b'""', b'"'), data)
    separator = reading.separator or (hint[1].decode() if hint else _separator(name, data))
    if separator != "," and not reading.separator:
        notes.append(about_file(name, f" is separated by {separator!r}."))
    # An estimate that takes no parsing, so that a table far past the limits is refused at once.
    lines = max(data.count(b"\n"), data.count(b"\r")) + 1
    check_table(quote(name), lines - HEAD_ROWS, min(data.count(separator.encode()) // lines + 1, MAX_COLUMNS))
    bulk = partial(_bulk, data, separator)
    table = read_grid(name, _rows(name, data, separator), reading, notes, bulk=bulk)
    return replace(table, semicolons=separator == ";")


def _as_utf8(name: str, data: bytes, chosen: str | None, notes: list[Note]) -> bytes:
    if chosen is None and data.isascii() and b"\0" not in data:
        return data
    encoding = chosen or encoding_of(data)
    if not chosen and not encoding.startswith("utf") and re.search(rb"\xc3[\xa0-\xbf]", data):
        encoding = "utf-8"  # Partly UTF-8 is refused: as Windows-1252, one name would become two.
    try:
        converted = data.decode(encoding).encode()
    except LookupError:
        raise InputError(f"data.read.encoding: there is no text encoding {encoding!r}.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line} of {quote(name)} is not valid {encoding}. Unless the file is binary, set "
            "data.read.encoding."
        ) from None
    if not chosen and not data.endswith(converted):
        notes.append(about_file(name, f" was read as {encoding}. data.read.encoding overrides this."))
    return converted


def _separator(name: str, data: bytes) -> str:
    """The separator that cuts most of the first lines into the same number of cells."""

    def agreement(separator: str) -> float:
        widths: list[int] = []
        with suppress(InputError):
            rows = islice(_rows(name, data, separator), HEAD_ROWS)
            widths.extend(len(cells) for _, cells in rows if "".join(cells).strip()[:1] not in ("", "#"))
        split = Counter(width for width in widths if width > 1)
        # Rows that lack their last cells still count for something.
        return (max(split.values()) + split.total()) / (2 * len(widths)) if split else 0

    scores = {separator: agreement(separator) for separator in SEPARATORS}
    best = max(scores, key=lambda separator: scores[separator])
    if scores[best] < 0.5 and agreement(" ") > 0.9:
        return " "
    return best if scores[best] else ","


def _bulk(data: bytes, separator: str, line: int, names: list[str]) -> list[pa.ChunkedArray] | None:
    """Arrow is several times as fast as `_rows`, but takes only lines that need no mending or remark."""
    if separator == " " or not separator.isascii() or b' "' in data:
        return None
    places = [str(place) for place in range(len(names))]
    try:
        columns: list[pa.ChunkedArray] = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(skip_rows=line - 1, column_names=places, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
        ).columns
    except pa.ArrowInvalid:
        return None
    lines = data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n") + (data[-1] not in b"\r\n")
    odd = np.arange(len(columns[0]))  # rows that are blank, or repeat the header
    for name, cells in zip(names, columns, strict=True):
        trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(cells.take(odd)), "\ufeff ")
        odd = odd[np.asarray(pc.is_in(trimmed, pa.array(["", name], trimmed.type)), bool)]
    longest = max(pc.max(pc.binary_length(cells)).as_py() for cells in columns)
    ordinary = len(columns[0]) == lines - line + 1 and not len(odd) and longest < csv.field_size_limit()
    return columns if ordinary else None


def _rows(name: str, data: bytes, separator: str) -> Iterator[Row]:
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    line, read = 1, []

    def lines() -> Iterator[str]:
        for text in iter(partial(io.TextIOWrapper(io.BytesIO(data), "utf-8").readline, MAX_LINE), ""):
            if len(text) == MAX_LINE:
                raise InputError(f"Line {line} of {quote(name)} passes the limit of {MAX_LINE:,} characters.")
            read.append(text.replace("\t", " ").strip(" ") if separator == " " else text)
            yield read[-1]

    try:
        for cells in parse(lines()):
            if len(read) > 1:
                # A stray quote swallows the rows after it, so a value that spans lines must be well formed.
                next(parse(read, strict=True))
            yield line, cells
            line += len(read)
            read.clear()
    except csv.Error as error:
        raise InputError(f"Line {line} of {quote(name)} seems to have an unclosed quote: {error}.") from None

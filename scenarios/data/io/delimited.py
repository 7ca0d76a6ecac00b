"""Reads CSV and its relatives, working out the encoding and the separator."""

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

from wareyard.errors import InputError
from wareyard.scenarios.data.io.grid import HEAD_ROWS, read_grid
from wareyard.scenarios.data.io.header import Row
from wareyard.scenarios.data.io.table import RawTable
from wareyard.scenarios.data.limits import MAX_COLUMNS, check_table
from wareyard.scenarios.data.notes import quote
from wareyard.scenarios.data.settings import ReadSettings

# On a tie the earlier wins: a comma between semicolons is a decimal comma.
SEPARATORS = "\t;|,"
MAX_LINE = 2**20
# UTF-32 first, because its little-endian mark begins with that of UTF-16.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_delimited(name: str, data: bytes, reading: ReadSettings, notes: list[str]) -> RawTable:
    data = _as_utf8(name, data, reading.encoding, notes).removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    data = _unpadded(name, data, notes)
    if b"\0" in data:
        raise InputError(
            f"{quote(name)} is not a table that wareyard reads: it holds binary data. "
            "Save it as CSV, Parquet, xlsx or npz, or set data.read.encoding."
        )
    hint = re.match(rb'"?sep=([ -~\t])"?[\r\n]', data)  # Excel's
    if hint:
        data = data[hint.end() - 1 :]
    data = _unwrapped(name, data, notes)
    separator = reading.separator or (hint[1].decode() if hint else _separator(name, data))
    if separator != "," and not reading.separator:
        notes.append(f"{quote(name)} is separated by {separator!r}.")
    # An estimate that takes no parsing, so that a table far past the limits is refused at once.
    lines = max(data.count(b"\n"), data.count(b"\r")) + 1
    check_table(quote(name), lines - HEAD_ROWS, min(data.count(separator.encode()) // lines + 1, MAX_COLUMNS))
    table = read_grid(name, _rows(name, data, separator), reading.header, notes)
    return replace(table, semicolons=separator == ";")


def _unpadded(name: str, data: bytes, notes: list[str]) -> bytes:
    """Databases pad fixed-width text with NULs, and some write one for an empty value."""
    if b"\0" not in data or re.search(rb"[\x01-\x08]", data):
        return data
    notes.append(f"{quote(name)} has values that end in NUL characters, which were removed.")
    return re.sub(rb'(?<!\0)\0++(?=[\t;|," \r\n])', b"", data)


def _unwrapped(name: str, data: bytes, notes: list[str]) -> bytes:
    """Excel, given a file with another separator than it expects, saves each whole line as one value."""
    whole_line = rb'(?m)^"((?:[^"\r\n]|"")*+)"(?=\r?$)'
    first = [line for line in data[:MAX_LINE].splitlines()[:HEAD_ROWS] if line]
    if not first or not all(
        re.fullmatch(whole_line, line) and re.search(rb"[,;\t|]", line) for line in first
    ):
        return data
    notes.append(f"{quote(name)} has each whole line in quotes, which were removed.")
    return re.sub(whole_line, lambda line: line[1].replace(b'""', b'"'), data)


def _as_utf8(name: str, data: bytes, chosen: str | None, notes: list[str]) -> bytes:
    if chosen is None and data.isascii() and b"\0" not in data:
        return data
    encoding = chosen or _encoding(data)
    try:
        text = data.decode(encoding)
        converted = text.encode()
    except LookupError:
        raise InputError(f"data.read.encoding: there is no text encoding {encoding!r}.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line} of {quote(name)} is not valid {encoding}. Set data.read.encoding."
        ) from None
    if not chosen and encoding != "utf-8":
        notes.append(f"{quote(name)} was read as {encoding}. data.read.encoding overrides this.")
    return converted


def _encoding(data: bytes) -> str:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return encoding
    start = data[:2000]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 5:
        return "utf-16-be" if even > odd else "utf-16-le"
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    # Mostly good UTF-8 with a few bad bytes is damaged, not Latin-1: reading it so would garble the rest.
    if not damaged or (len(text) - len(text.encode("ascii", "ignore")) > 2 * damaged and b"\0" not in data):
        return "utf-8"
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", data) else "windows-1252"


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


def _lines(name: str, data: bytes, separator: str, read: list[str]) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8")
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise InputError(f"Line {number} of {quote(name)} passes the limit of {MAX_LINE:,} characters.")
        read.append(line.replace("\t", " ").strip(" ") if separator == " " else line)
        yield read[-1]


def _rows(name: str, data: bytes, separator: str) -> Iterator[Row]:
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    read: list[str] = []
    line = 1
    try:
        for cells in parse(_lines(name, data, separator, read)):
            if len(read) > 1:
                # A stray quote swallows the rows after it, so a value that spans lines must be well formed.
                next(parse(read, strict=True))
            yield line, cells
            line += len(read)
            read.clear()
    except csv.Error as error:
        raise InputError(f"Line {line} of {quote(name)} seems to have an unclosed quote: {error}.") from None

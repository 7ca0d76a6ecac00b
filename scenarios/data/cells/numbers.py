"""Reads numbers as people write them: 1,234.5 and 1.234,5, (12) and 12-, $12 and 12 kg."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wareyard.base import Floats
from wareyard.scenarios.data.cells.column import Cells
from wareyard.scenarios.data.cells.marks import MISSING_ANYWHERE


def _decorated(currency: str, unit: str) -> str:
    return (
        rf"^(?P<sign>[-+(]?) ?(?P<currency>{currency})? ?(?P<inner>-?)"
        r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?)"
        rf" ?(?P<unit>[%‰]|{currency}|{unit})?(?P<end>[-)]?)$"
    )


ANY_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|Rs\.?|kr\.?"
    r"|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR|KRW|SGD|HKD"
)
STRICT = _decorated("[$€£¥₹]", "[°μa-zA-Z][a-zA-Z/]{0,5}")
LOOSE = _decorated(ANY_CURRENCY, r"[°\pL][\pL/]{0,15}[23.]?")
# The same on ASCII. Arrow compiles a pattern at every call, and one with \pL takes it milliseconds.
LOOSE_ASCII = _decorated(ANY_CURRENCY, "[a-zA-Z][a-zA-Z/]{0,15}[23.]?")
# Rewritten in this order, the rarer ways to write a number become the usual ones.
RARER = (
    (r"\p{Cf}", ""),  # invisible marks, from web pages
    (r"""^(?:="(.*)"|'(.*?)'?)$""", r"\1\2"),  # how exports stop Excel from converting a value
    (r"[‐‒–—]", "-"),
    (r"^(\p{Sc}) *-$", r"\1 0"),  # Excel's accounting format
    (r"^(\p{Sc}) *\(", r"(\1"),
    (r"\) ?%$", "%)"),
    (r"(\d)[.,]-$", r"\1"),  # a whole price
    (r"(\d)[dD]([-+]\d+)$", r"\1e\2"),  # Fortran
)
PLURAL = r"(\d ?\pL{3,})s$"  # 1 day, 2 days
# By decimal mark. Thousands come in threes, after a first group that does not start with 0.
SPELLINGS = {
    ".": r"^(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?(?:[eE][-+]?\d+)?$",
    ",": r"^(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?$",
}

_USUAL_GAPS = pa.array([spelt for mark in MISSING_ANYWHERE for spelt in (mark, mark.upper())])


@dataclass(frozen=True)
class Numbers:
    """Texts read with a decimal point and with a decimal comma; NaN where that reading fails."""

    point: Floats
    comma: Floats
    numberlike: NDArray[np.bool_]  # also true where units differ, so that the values cannot be compared
    unit: str

    @property
    def ambiguous(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.point) & ~np.isnan(self.comma) & (self.point != self.comma)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some value proves to be in use."""
        point, comma = np.isnan(self.point), np.isnan(self.comma)
        return {mark for mark, proof in ((".", ~point & comma), (",", point & ~comma)) if proof.any()}

    def values(self, decimal: str) -> Floats:
        first, second = (self.point, self.comma) if decimal == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)


def read_numbers(texts: Cells, loosely: bool = False) -> Numbers:
    """`loosely` takes any word for a unit, so it would also find numbers in labels such as "2 bedrooms"."""
    plain = pc.replace_substring(pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-"), "’", "'")
    if loosely:
        plain = _in_usual_form(plain)
    found = pc.extract_regex(plain, _loose_pattern(plain) if loosely else STRICT)
    sign, currency, inner, digits, unit, end = (pc.fill_null(part, "") for part in found.flatten())
    bracketed, closed = _is(sign, "("), _is(end, ")")
    numberlike = ~_is(digits, "") & (bracketed == closed)
    negative = bracketed | _is(sign, "-") | _is(inner, "-") | _is(end, "-")
    readings = [np.where(negative, -1, 1) * _read(digits, numberlike, mark) for mark in SPELLINGS]
    numberlike &= ~np.isnan(readings).all(axis=0)
    units = pc.binary_join_element_wise(currency, unit, pa.scalar("", unit.type))
    in_use = [name for name in pc.unique(units.filter(numberlike)).to_pylist() if name]
    bare = _is(units, "")
    # One unit on most values is the column's unit. On a few it says something else, as in 5k or 5plus.
    shared = in_use[0] if len(in_use) == 1 and (numberlike & ~bare).sum() > (numberlike & bare).sum() else ""
    comparable = bare | bool(shared)
    if shared == "%":  # a bare 0.25 among percentages may well be 25%
        size = np.abs(np.fmin(*readings))
        comparable &= ~(bare & (size > 0) & (size < 1) & (size[~bare] > 1).any())
    point, comma = (np.where(comparable, reading, np.nan) for reading in readings)
    return Numbers(point, comma, numberlike, shared)


def plain_numbers(texts: Cells) -> Floats | None:
    """The quick way through a column of ordinary numbers and gaps. None if any cell is something else."""
    with suppress(pa.ArrowInvalid):
        return np.asarray(pc.if_else(pc.is_in(texts, _USUAL_GAPS), None, texts).cast(pa.float64()))
    return None


def _in_usual_form(texts: Cells) -> Cells:
    for pattern, usual in RARER:
        texts = pc.replace_substring_regex(texts, pattern, usual)
    if pc.any(pc.match_substring_regex(texts, r"\d.*s$")).as_py():  # This compiles far faster than PLURAL.
        texts = pc.replace_substring_regex(texts, PLURAL, r"\1")
    return texts


def _loose_pattern(texts: Cells) -> str:
    """A text without a digit matches neither pattern, so its letters do not matter."""
    with_digits = texts.filter(pc.match_substring_regex(texts, r"\d"))
    return LOOSE_ASCII if np.asarray(pc.string_is_ascii(with_digits)).all() else LOOSE


def _is(texts: Cells, text: str) -> NDArray[np.bool_]:
    return np.asarray(pc.equal(texts, text))


def _read(digits: Cells, candidates: NDArray[np.bool_], decimal: str) -> Floats:
    fits = candidates & np.asarray(pc.match_substring_regex(digits, SPELLINGS[decimal]))
    bare = pc.replace_substring_regex(digits.filter(fits), "[,' ]" if decimal == "." else "[.' ]", "")
    values = np.full(len(fits), np.nan)
    values[fits] = np.asarray(pc.replace_substring(bare, ",", ".").cast(pa.float64()))
    return values

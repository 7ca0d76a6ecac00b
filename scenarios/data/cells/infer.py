"""Gives one column of cells its type. Every format passes through text, so all of them read alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.cells.column import Cells, Column, tidy
from wareyard.scenarios.data.cells.dates import read_dates
from wareyard.scenarios.data.cells.marks import MISSING_AMONG_NUMBERS, MISSING_ANYWHERE
from wareyard.scenarios.data.cells.numbers import Numbers, read_numbers
from wareyard.scenarios.data.notes import count, quote, some
from wareyard.scenarios.data.settings import ReadSettings

Role = Literal["feature", "target", "party", "numeric", "categorical"]
Mask = NDArray[np.bool_]

NEARLY_ALL = 0.95  # with this share of numbers or dates, the other cells are slips
FEW = 20  # this many distinct numbers may well be codes
EXACT_INTEGERS = 2**53
PROBE = 1000
# Has a digit before any letter, or a fraction. Codes such as A12 and "Store 7" have neither.
QUANTITY = r"^\PL*\pN|\d[.,]\d"
# From the wide letters and digits that East Asian keyboards type, to ASCII.
HALF_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


@dataclass
class Context:
    """What the columns of one table share."""

    reading: ReadSettings
    where: Callable[[int], str]  # a row's place, for messages
    notes: list[str]
    semicolons: bool = False
    marks: set[str] = field(default_factory=set)  # the decimal marks that columns have proved
    settled: bool = False  # whether every column has been heard on them


@dataclass(frozen=True)
class Distinct:
    """A column as its distinct texts, so that each is examined once."""

    name: str
    texts: Cells
    index: NDArray[np.int32]  # for each row, its text
    counts: NDArray[np.int64]
    missing: Mask

    def share(self, mask: Mask, among: Mask) -> float:
        return float(self.counts[mask & among].sum() / max(self.counts[among].sum(), 1))

    def example(self, mask: Mask, context: Context) -> str:
        row = int(mask[self.index].argmax())
        return f"{quote(self.texts[self.index[row]].as_py())} ({context.where(row)})"


def infer(name: str, cells: Cells, role: Role, context: Context, decimal: str | None = None) -> Column:
    """`cells` are trimmed texts. `decimal` is the mark where the format leaves no doubt."""
    decimal = decimal or context.reading.decimal
    if role not in ("party", "categorical") and (quick := _plain_decimals(cells, context, decimal)):
        return quick
    coded = cells.dictionary_encode()
    texts, index = coded.dictionary, np.asarray(coded.indices)
    given = context.reading.missing
    missing = _among(texts, MISSING_ANYWHERE if given is None else ("", *given))
    column = Distinct(name, texts, index, np.bincount(index, minlength=len(texts)), missing)
    numbers = read_numbers(texts)
    if role == "categorical":
        return _categories(column, numbers, context, merge_case=False)
    # A given mark such as -999 also stands for -999.0.
    sentinel = np.isin(numbers.point, read_numbers(pa.array(given or (), pa.string())).point)
    filled = ~(missing | sentinel | _among(texts, MISSING_AMONG_NUMBERS))
    if not filled.any() and (role == "numeric" or (missing | sentinel).all()):
        return Column("number", np.full(len(index), np.nan))
    # A few values such as "2 bedrooms" or "March 2024" are labels. Many are measurements.
    loosely = role == "numeric" or (role != "party" and filled.sum() > FEW)
    read = _best_reading(column, numbers, filled) if loosely else numbers
    if _is_numeric(column, read, filled, role, context):
        return _measured("number", column, _resolve(column, read, filled, context, decimal), filled, context)
    if column.share(np.asarray(pc.match_substring_regex(texts, r"\d\d")), filled) > 0.5:
        days = read_dates(name, texts, context.reading.dates, loosely and role != "target")
        if column.share(~np.isnan(days), filled) >= (1 if role == "party" else NEARLY_ALL):
            context.notes.append(f"Column {quote(name)} was read as dates or times.")
            return _measured("date", column, days, filled, context)
    if role == "numeric":
        raise InputError(
            f"Column {quote(name)} must be numeric, but holds {column.example(filled, context)}."
        )
    if role != "party" and column.share(read.numberlike, filled) < 0.5:  # otherwise it is reported already
        _report_doubt(column, filled, context)
    return _categories(column, numbers, context, merge_case=True)


def _best_reading(column: Distinct, numbers: Numbers, filled: Mask) -> Numbers:
    """The loose reading, if it makes numbers of most cells, and of more than the strict one."""
    read = ~np.isnan(numbers.values("."))
    unread = np.flatnonzero(filled & ~read)[:PROBE]
    if not read_numbers(column.texts.take(unread), loosely=True).numberlike.any():
        return numbers
    loose = read_numbers(column.texts, loosely=True)
    share = column.share(~np.isnan(loose.values(".")), filled)
    return loose if share > max(column.share(read, filled), 0.5) else numbers


def _report_doubt(column: Distinct, filled: Mask, context: Context) -> None:
    """Says so when categories may be numbers or dates in a form that is not known here."""
    first = np.flatnonzero(filled)[:PROBE]
    texts = column.texts.take(first)
    numberlike = read_numbers(texts, loosely=True).numberlike
    doubtful = numberlike | np.asarray(pc.match_substring_regex(texts, QUANTITY))
    if doubtful.sum() > FEW or (len(first) and numberlike.all()):
        example = column.example(np.isin(np.arange(len(filled)), first[doubtful]), context)
        advice = "List it in data.numeric" if numberlike.any() else "Write them plainly"
        context.notes.append(
            f"Column {quote(column.name)} was read as categories, though it has values such as {example}. "
            f"{advice} if they are measurements."
        )


def _among(texts: Cells, marks: tuple[str, ...]) -> Mask:
    return np.asarray(pc.is_in(pc.utf8_lower(texts), pa.array([mark.strip().lower() for mark in marks])))


def _plain_decimals(cells: Cells, context: Context, decimal: str | None) -> Column | None:
    """The quick way through a column of ordinary decimals, in which hardly a text repeats."""
    if decimal == "," or context.reading.missing is not None or read_numbers(cells[:PROBE]).marks != {"."}:
        return None
    try:
        values = np.asarray(pc.if_else(_among(cells, MISSING_ANYWHERE), None, cells).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    context.marks.add(".")
    return Column("number", np.where(np.isfinite(values), values, np.nan))


def _is_numeric(column: Distinct, numbers: Numbers, filled: Mask, role: Role, context: Context) -> bool:
    values = numbers.values(".")
    read = filled & ~np.isnan(values)
    share, few = column.share(read, filled), (filled & numbers.numberlike).sum() <= FEW
    if role == "numeric":
        return share > 0
    if role == "party" or (role == "target" and few):
        # These are names: losing one odd label, or the last digits of a long one, would merge or drop rows.
        numeric = share == 1 and not numbers.unit and np.abs(values[read]).max() < EXACT_INTEGERS
    else:
        numeric = share >= NEARLY_ALL
    if numeric or share == 1 or column.share(numbers.numberlike, filled) < 0.5:
        return bool(numeric)
    example = column.example(filled & ~read, context)
    mixture = f"Column {quote(column.name)} mixes numbers with text such as {example}"
    if few or role == "party":
        context.notes.append(f"{mixture}, so it was read as categories. data.numeric overrides this.")
        return False
    raise AmbiguousError(
        f"{mixture}. List it in data.numeric to read text as missing, or in data.categorical or data.drop.",
        "drop",
        column.name,
    )


def _resolve(
    column: Distinct, numbers: Numbers, filled: Mask, context: Context, decimal: str | None
) -> Floats:
    """The values, by the decimal mark that the scenario, this column or else the other columns show."""
    context.marks |= numbers.marks
    unclear = numbers.ambiguous & filled
    marks = {decimal} if decimal else numbers.marks or (context.marks if context.settled else set())
    if context.settled and not marks and not context.semicolons:
        # 1.234 needs no proof in a file like this, but 1,234 does.
        marks = {"."} if (np.abs(numbers.point[unclear]) < np.abs(numbers.comma[unclear])).all() else set()
    if len(marks) != 1 and unclear.any():
        raise AmbiguousError(
            f"In column {quote(column.name)}, {column.example(unclear, context)} could have a decimal or "
            'a thousands mark. Set data.read.decimal to "." or ",".',
            "read.decimal",
            "," if context.semicolons else ".",
        )
    mark = next(iter(marks)) if len(marks) == 1 else "."
    if not decimal and ("," in numbers.marks or (unclear.any() and mark == ",")):
        context.notes.append(f"Column {quote(column.name)} was read with decimal commas.")
    if numbers.unit:
        context.notes.append(f"Column {quote(column.name)} was read as numbers in {quote(numbers.unit)}.")
    return numbers.values(mark)


def _measured(
    kind: Literal["number", "date"], column: Distinct, values: Floats, filled: Mask, context: Context
) -> Column:
    if (slips := filled & ~np.isfinite(values)).any():
        context.notes.append(
            f"Column {quote(column.name)}: read {count(int(column.counts[slips].sum()), 'cell')} "
            f"with no {kind} as missing, such as {column.example(slips, context)}."
        )
    return Column(kind, np.where(filled & ~slips, values, np.nan)[column.index])


def _categories(column: Distinct, numbers: Numbers, context: Context, merge_case: bool) -> Column:
    written = [tidy(text) for text in column.texts.to_pylist()]
    present = np.flatnonzero(~column.missing)
    spelling: dict[
        str, str
    ] = {}  # the commonest of the spellings that differ only in case, width or a full stop
    labels: dict[int, str] = {}
    for place in present[np.argsort(-column.counts[present], kind="stable")].tolist():
        text = written[place]
        folded = text.translate(HALF_WIDTH).casefold()
        folded = folded.removesuffix(".") if len(folded) > 3 or folded == "no." else folded
        # Short codes keep their case: genotypes AA, Aa and aa are three things.
        is_word = merge_case and (len(text) > 2 or folded == "no")
        labels[place] = (
            folded if folded in ("true", "false") else spelling.setdefault(folded, text) if is_word else text
        )
    merged = [written[p] for p, label in labels.items() if label not in (written[p], "true", "false")]
    if merged:
        context.notes.append(
            f"Column {quote(column.name)}: merged {some(merged, 3)} with other spellings of the same words. "
            "data.categorical keeps them apart."
        )
    values = np.nan_to_num(numbers.values("."), nan=np.inf).tolist()  # numbers sort by value, ahead of words
    value = {label: values[place] for place, label in labels.items()}
    ordered = sorted(value, key=lambda label: (value[label], label.casefold(), label))
    code_of = {label: code for code, label in enumerate(ordered)}
    codes = np.full(len(written), -1, np.int32)
    codes[list(labels)] = [code_of[label] for label in labels.values()]
    return Column("category", codes[column.index], tuple(ordered))

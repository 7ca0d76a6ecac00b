"""Reads the forms whose cells already have types: Parquet, NumPy files, and data frames in memory."""

import io
import re
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wareyard.errors import InputError
from wareyard.scenarios.data.cells.column import Cells
from wareyard.scenarios.data.io.table import RawTable, column_names
from wareyard.scenarios.data.io.unpack import Allowance, read_member, readable
from wareyard.scenarios.data.limits import check_table
from wareyard.scenarios.data.notes import Note, about_file, quote

Arrays = dict[str, NDArray[Any]]
# The two halves of an array, as in x_train and x_test, or train_images and test_images.
TRAIN_HALF = re.compile(r"train_(.+)|(.+)_train")


def read_parquet(name: str, data: bytes, allowance: Allowance, notes: list[Note]) -> RawTable:
    import pyarrow.parquet as pq

    with readable(name, "Parquet"):
        about = pq.read_metadata(pa.BufferReader(data))
        groups = [about.row_group(i) for i in range(about.num_row_groups)]
        check_table(quote(name), sum(group.num_rows for group in groups), about.num_columns)
        allowance.spend(name, sum(group.total_byte_size for group in groups))
        fields = about.schema.to_arrow_schema()
        flat = [field.name for field in fields if not pa.types.is_nested(field.type)]
        notes.extend(
            Note(f"Dropped column {quote(n)}: it holds lists or records.")
            for n in fields.names
            if n not in flat
        )
        # As dictionaries, so that one long text repeated in every row is measured before it is expanded.
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=flat).read(flat)
        for column in table.columns:
            if pa.types.is_dictionary(column.type) and not pa.types.is_primitive(column.type.value_type):
                sizes = (
                    pc.sum(pc.binary_length(c.dictionary).take(c.indices)).as_py() for c in column.chunks
                )
                allowance.spend(name, sum(filter(None, sizes)))
    return RawTable(name, dict(zip(column_names(table.column_names), table.columns, strict=True)))


def read_npy(name: str, data: bytes) -> NDArray[Any]:
    if b"|O" in data[: data.find(b"\n")]:
        raise InputError(
            f"{quote(name)} holds Python objects, which are never loaded because they can run code. "
            "Save it as numbers or text, with astype(float) or astype(str)."
        )
    with readable(name, "a NumPy array"):
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def read_npz(archive: zipfile.ZipFile) -> Arrays:
    arrays = {
        member.filename.removesuffix(".npy"): read_npy(member.filename, read_member(archive, member))
        for member in archive.infolist()
    }
    halves = {key: match[1] or match[2] for key in arrays if (match := TRAIN_HALF.fullmatch(key))}
    pairs = {whole: (key, key.replace("train", "test")) for key, whole in halves.items()}
    if not pairs or any(test not in arrays for _, test in pairs.values()):
        return arrays
    with readable(", ".join(halves), "the training half of a data set"):
        joined = {whole: np.concatenate([arrays[key] for key in pair]) for whole, pair in pairs.items()}
    return joined | {
        "is_test": np.repeat([False, True], [len(arrays[k]) for k in next(iter(pairs.values()))])
    }


def from_arrays(name: str, arrays: Arrays, notes: list[Note]) -> RawTable:
    """Each array is a column. A matrix X gives the columns X0, X1, ..., and a record array its fields."""
    rows = max((len(array) for array in arrays.values() if array.ndim), default=0)
    columns: list[tuple[str, Any]] = []
    for key, array in arrays.items():
        if array.ndim not in (1, 2) or (len(array) < rows / 2 and array.ndim == 1):
            notes.append(
                about_file(name, f": ignored {quote(key)}, whose shape {array.shape} is no column's.")
            )
        elif len(array) != rows:
            raise InputError(
                f"In {quote(name)}, {quote(key)} has {len(array):,} rows and another has {rows:,}."
            )
        elif array.ndim == 2:
            check_table(quote(name), rows, len(columns) + array.shape[1])
            matrix = np.asarray(array).T
            columns += [(f"{key}{i}" if len(matrix) > 1 else key, cells) for i, cells in enumerate(matrix)]
        elif fields := getattr(array.dtype, "names", None):
            columns += [(field, array[field]) for field in fields]
        else:
            columns.append((key, array))
    return _table(name, columns, rows)


def as_arrays(mapping: Mapping[Any, Any]) -> Arrays:
    """Lists, sparse matrices and data frames among a user's arrays, in forms that `from_arrays` takes."""
    arrays: Arrays = {}
    for key, value in mapping.items():
        if hasattr(value, "iloc") and value.ndim == 2:
            arrays |= {str(name): column for name, column in value.items()}
        elif hasattr(value, "toarray"):
            check_table(quote(str(key)), *value.shape)
            arrays[str(key)] = value.toarray()
        else:
            arrays[str(key)] = value if hasattr(value, "ndim") else np.array(value, object)
    return arrays


def from_frame(name: str, frame: Any) -> RawTable:
    if not hasattr(frame, "iloc"):  # Polars, Arrow, and whatever else speaks Arrow's interface
        with readable(name, "a data frame"):
            arrow = pa.table(frame)
        return _table(name, list(zip(arrow.column_names, arrow.columns, strict=True)), len(arrow))
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    index = [(level, frame.index.get_level_values(level)) for level in levels]
    return _table(name, [*index, *frame.items()], len(frame))


def _table(name: str, columns: list[tuple[str, Any]], rows: int) -> RawTable:
    check_table(quote(name), rows, len(columns))
    names = column_names(key for key, _ in columns)
    return RawTable(name, {key: _cells(values) for key, (_, values) in zip(names, columns, strict=True)})


def _cells(values: Any) -> Cells:
    if isinstance(values, pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray):
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    try:
        cells = pa.array(values, from_pandas=True)
        if not isinstance(cells.type, pa.BaseExtensionType) and not pa.types.is_dictionary(cells.type):
            return cells
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        pass  # numbers and text in one column, or a type that Arrow lacks: read as the user would print them
    texts = ("" if value is None else str(value) for value in values)
    return pa.array([text.encode(errors="backslashreplace") for text in texts], pa.string())

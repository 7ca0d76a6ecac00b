"""Bombs, oversized tables and damaged files end in one InputError."""

import gc
import gzip
import io
import struct
import zipfile
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from support.tables import loaded, patients
from wareyard.errors import InputError
from wareyard.scenarios.data import limits
from wareyard.scenarios.data.io import unpack

KEYS = {"target": "outcome", "party": "site", "min_rows": 5}
ZEROS = bytes(2**23)


@pytest.fixture
def small_allowance(monkeypatch):
    monkeypatch.setattr(unpack, "FREE_BYTES", 2**20)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def repeated_text():
    out = io.BytesIO()
    column = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"outcome": column}), out, store_schema=False, write_statistics=False)
    return out.getvalue()


BOMBS = {
    "t.csv.gz": lambda: gzip.compress(ZEROS),
    "t.zip": lambda: zipped({"t.csv": ZEROS}),
    "nested.zip": lambda: zipped({"t.zip": zipped({"t.csv.gz": gzip.compress(ZEROS)})}),
    "t.xlsx": lambda: zipped({"xl/workbook.xml": ZEROS}),
    "t.npz": lambda: zipped({"X.npy": ZEROS}),
    "t.parquet": repeated_text,
}


@pytest.mark.parametrize("name", BOMBS)
def test_bombs(name, tmp_path, small_allowance):
    (tmp_path / name).write_bytes(BOMBS[name]())
    with pytest.raises(InputError, match=r"decompression bomb|limit of 2 GiB"):
        loaded(tmp_path, path=name, **KEYS)


def test_a_bomb_is_known_by_its_start(tmp_path, small_allowance):
    padding = gzip.compress(np.random.default_rng(0).bytes(2**20), 0)
    (tmp_path / "t.gz").write_bytes(gzip.compress(ZEROS) * 8 + padding)
    with pytest.raises(InputError, match="decompression bomb"):
        loaded(tmp_path, path="t.gz", **KEYS)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_too_many_lines_are_refused_before_they_are_parsed(end, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    (tmp_path / "t.csv").write_bytes(end.join(["a,b", *["1,2"] * 50, "1,2,3", *["1,2"] * 500]).encode())
    with pytest.raises(InputError, match="more than 100 rows"):
        loaded(tmp_path, path="t.csv", **KEYS)


def test_a_zip_that_understates_its_size_is_not_inflated(tmp_path):
    honest = zipped({"t.csv": ZEROS})
    (tmp_path / "t.zip").write_bytes(honest.replace(struct.pack("<I", len(ZEROS)), struct.pack("<I", 100)))
    with pytest.raises(InputError, match="CRC"):
        loaded(tmp_path, path="t.zip", **KEYS)


def test_an_array_that_overstates_its_size(tmp_path):
    with (tmp_path / "t.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
        )
    with pytest.raises(InputError, match="cannot be read as a NumPy array"):
        loaded(tmp_path, path="t.npy", **KEYS)


def test_objects_are_not_unpickled(tmp_path):
    np.savez(tmp_path / "t.npz", y=np.array(["a", None]))
    with pytest.raises(InputError, match="Python objects"):
        loaded(tmp_path, path="t.npz", **KEYS)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "cat").mkdir()
    Image.new("1", (9000, 9000)).save(tmp_path / "cat" / "1.png")
    with pytest.raises(InputError, match="81,000,000 pixels"):
        loaded(tmp_path, path=".", images={"size": 8})


def test_too_many_columns_or_rows(tmp_path, monkeypatch):
    (tmp_path / "wide.csv").write_text("1," * 5000)
    with pytest.raises(InputError, match="more than 4,096 columns"):
        loaded(tmp_path, path="wide.csv", **KEYS)
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    patients().to_csv(tmp_path / "long.csv")
    with pytest.raises(InputError, match="more than 100 rows"):
        loaded(tmp_path, path="long.csv", **KEYS)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.zip", "t.parquet", "t.xlsx", "t.npz"])
def test_damaged_files_load_or_are_refused(name, tmp_path):
    table, path = patients(40), tmp_path / name
    write = {".parquet": table.to_parquet, ".xlsx": table.to_excel}.get(path.suffix, table.to_csv)
    np.savez(path, **{n: c.to_numpy(str) for n, c in table.items()}) if name == "t.npz" else write(path)
    intact, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    assert loaded(tmp_path, path=name, **KEYS).rows_read == 40
    for attempt in range(20):
        damaged = intact[: rng.integers(1, len(intact))].copy() if attempt % 4 == 0 else intact.copy()
        damaged[rng.integers(len(damaged), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        with suppress(InputError):
            assert all(np.isfinite(part.train.X).all() for part in loaded(tmp_path, path=name, **KEYS).parts)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_the_cells_are_freed_as_soon_as_they_are_read(name, tmp_path):
    table, path = patients(400), tmp_path / name
    {".parquet": table.to_parquet, ".xlsx": table.to_excel}.get(path.suffix, table.to_csv)(path)
    loaded(tmp_path, path=name, **KEYS)  # Modules make their constants now.
    gc.collect()
    gc.disable()
    try:
        before = pa.total_allocated_bytes()
        assert loaded(tmp_path, path=name, **KEYS).rows_read == 400
        assert pa.total_allocated_bytes() - before < len(table)  # under a byte a row
    finally:
        gc.enable()

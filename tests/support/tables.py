"""Small tables, and short ways to load them."""

import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

import wareyard.scenarios
from wareyard.scenarios.data.dataset import load
from wareyard.scenarios.data.io.read import read_source
from wareyard.scenarios.data.settings import DataSettings

BUNDLED = Path(wareyard.scenarios.__file__).parent / "bundled"


def patients(rows=120):
    """A table with a column of every kind, and gaps."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "patient_id": np.arange(1000, 1000 + rows),
            "site": np.sort(rng.choice(["Lyon", "Porto", "Zürich"], rows)),
            "visit": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 500, rows), "D"),
            "weight": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(70, 9, rows).round(1)),
            "balance": rng.normal(500, 3000, rows).round(2),
            "age": rng.integers(20, 90, rows),
            "smoker": rng.random(rows) < 0.4,
            "diet": rng.choice(np.array(["végétal", "mixed; varied", "none", None]), rows),
            "outcome": rng.choice(["ill", "well"], rows),
        }
    )


def loaded(folder=Path(), kind="market", seed=0, table=None, **keys):
    return load(msgspec.convert(keys, DataSettings), folder, seed, kind, table)


def bundled(name, folder):
    scenario = tomllib.loads((BUNDLED / f"{name}.toml").read_text(encoding="utf-8"))
    return loaded(folder, scenario["kind"], **scenario["data"])


def read_text(folder, text, **keys):
    """The typed columns of a file with this content, as lists with None for a gap, and the notes."""
    (folder / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    notes = []
    source = read_source(msgspec.convert({"path": "t.csv", **keys}, DataSettings), [folder], None, notes)
    columns = {
        name: [
            None if not present else column.labels[value] if column.labels else value
            for value, present in zip(column.values.tolist(), column.present, strict=True)
        ]
        for name, column in source.columns.items()
    }
    return columns, "\n".join(notes)

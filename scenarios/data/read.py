"""Chooses the reader for a scenario's data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wareyard.errors import InputError
from wareyard.scenarios.data import builtin
from wareyard.scenarios.data.column import Column
from wareyard.scenarios.data.locate import locate
from wareyard.scenarios.data.settings import DataSettings, listed
from wareyard.scenarios.data.source import Source


def read_source(
    settings: DataSettings, folders: Sequence[Path], seed: int, table: Any, notes: list[str]
) -> Source:
    if settings.source:
        return builtin.digits() if settings.source == "digits" else builtin.hmr_toy(seed)
    if not settings.path:
        raise InputError("Set data.path to a file, a folder or a glob.")
    paths = [path for pattern in listed(settings.path) for path in locate(pattern, folders)]
    separator = max(",;\t", key=str(pd.read_csv(paths[0], sep="\0", nrows=0).columns[0]).count)
    frames = [pd.read_csv(path, sep=separator, na_values=["?"]) for path in paths]
    columns = {}
    for name, cells in pd.concat(frames).items():
        if cells.dtype.kind in "if":
            columns[name] = Column("number", cells.to_numpy(float))
        else:
            codes, labels = pd.factorize(cells, sort=True)
            columns[name] = Column("category", codes, tuple(labels))
    owner = np.repeat(np.arange(len(paths)), list(map(len, frames)))
    files = Column("category", owner, tuple(path.name.split(".")[0] for path in paths))
    return Source(columns, files=files if len(paths) > 1 else None)

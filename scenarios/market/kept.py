"""The split and the users' predictions, as a run keeps them. They are data, so they are under private/.

Each file is a NumPy archive without pickles. Its member `header` is JSON, and has the format's version.
"""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from wareyard.errors import InputError
from wareyard.folders import RunFolder, write_whole
from wareyard.scenarios.data.dataset import Dataset, Rows
from wareyard.scenarios.market.panel import Guess, Panel
from wareyard.scenarios.market.saved import typed_classes

KEPT_FORMAT = 1


def write_split(folder: RunFolder, dataset: Dataset, developers: Mapping[str, Rows], panel: Panel) -> None:
    """`ids` has each party's rows in turn, `sizes` their numbers, and `known` whether it has their labels."""
    parties, tables = {**developers, **panel.users}, dataset.tables
    known = [np.ones(len(rows), bool) for rows in developers.values()]
    known += [np.isin(np.arange(len(rows)), panel.known[name]) for name, rows in panel.users.items()]
    header = {
        "rows": dataset.rows_read,
        "developers": list(developers),
        "users": list(panel.users),
        "tables": tables.labels if tables else (),
    }
    arrays = {
        "ids": np.concatenate([rows.ids for rows in parties.values()]),
        "sizes": np.array([len(rows) for rows in parties.values()]),
        "known": np.concatenate(known),
    }
    _write(folder.split, header, arrays | ({"table": tables.values} if tables else {}))


def write_predictions(
    folder: RunFolder, dataset: Dataset, panel: Panel, guesses: Mapping[str, Mapping[str, Guess]]
) -> None:
    """`y` has the users' labels, in the split's order. A method's arrays cover the users that it `served`.

    They are named by its place in `methods`. A user who got only decisions has NaN for its shares.
    """
    schema = dataset.schema
    arrays: dict[str, NDArray[Any]] = {"y": np.concatenate([rows.y for rows in panel.users.values()])}
    for place, by_user in enumerate(guesses.values()):
        arrays[f"{place}.served"] = np.array([name in by_user for name in panel.users])
        served = {name: by_user[name] for name in panel.users if name in by_user}
        if not served:
            continue
        predicted = [guess.predicted for guess in served.values()]
        arrays[f"{place}.values"] = np.concatenate([each.values for each in predicted])
        arrays[f"{place}.scored"] = np.concatenate(
            [
                np.isin(np.arange(len(panel.users[name])), guess.scored) & (name in panel.scored)
                for name, guess in served.items()
            ]
        )
        if classes := len(schema.classes):
            arrays[f"{place}.shares"] = np.concatenate(
                [np.full((len(v), classes), np.nan) if s is None else s for v, s in predicted],
                dtype=np.float32,
            )
    header = {"methods": list(guesses), "classes": typed_classes(schema.classes), "offset": schema.offset}
    _write(folder.predictions, header, arrays)


def _write(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    encoded = np.frombuffer(msgspec.json.encode({"format": KEPT_FORMAT, **header}), np.uint8)
    content = io.BytesIO()
    np.savez(content, header=encoded, **arrays)
    write_whole(path, content.getvalue(), 0o600)


class Kept:
    """One of the two files. Its arrays are read when they are asked for."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(
                f"There is no {path}. Runs made before wareyard 0.3.0 kept neither their split nor their "
                "predictions, and a shared copy of a run has no private folder. Run the scenario again."
            )
        self._path = path
        try:
            self.header = msgspec.json.decode(self["header"].tobytes(), type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is damaged: {error}.") from None
        if (found := self.header.get("format")) not in range(1, KEPT_FORMAT + 1):
            raise InputError(
                f"{path} has format {found!r}, and this wareyard reads formats up to {KEPT_FORMAT}."
            )

    def __getitem__(self, name: str) -> NDArray[Any]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                return np.lib.format.read_array(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror}.") from None
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{self._path} is damaged: {error}.") from None

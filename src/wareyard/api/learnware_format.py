"""The table specifications of the `learnware` package, as JSON. A learnware's code is never read."""

import posixpath
import zipfile
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
import numpy as np
import yaml  # type: ignore[import-untyped, unused-ignore]

from wareyard.errors import InputError
from wareyard.methods.rkme.kernel import squared_distances
from wareyard.methods.rkme.simplex import solve_simplex
from wareyard.methods.rkme.specification import MAX_POINTS, Specification
from wareyard.scenarios.data.io.unpack import ZIP, Allowance, read_member
from wareyard.scenarios.data.notes import quote, some

_CONFIG = "learnware.yaml"
_MAX_CONFIG_BYTES = 2**16
# What the package takes if its configuration names no specification.
_DEFAULT_FILE = "stat_spec.json"
_Table = Literal["RKMETableSpecification", "RKMEStatSpecification"]
_MAX_WEIGHT = 1e18
# An embedding of rows has a mass of 1, and a fitted one is near that. Far more means counts, not shares.
_MAX_MASS = 2.0


class _File(msgspec.Struct):
    z: Annotated[list[list[float]], msgspec.Meta(min_length=1, max_length=MAX_POINTS)]
    beta: list[Annotated[float, msgspec.Meta(ge=-_MAX_WEIGHT, le=_MAX_WEIGHT)]]
    gamma: float
    num_points: int | float = 0
    type: _Table = "RKMETableSpecification"


class _Listed(msgspec.Struct):
    class_name: str = "RKMETableSpecification"
    file_name: str = _DEFAULT_FILE


class _Config(msgspec.Struct):
    stat_specifications: list[_Listed] = []


def read_specification(path: str | Path) -> Specification:
    """Read the learnware package's JSON file, or the one that `learnware.yaml` names in a learnware's zip.

    Its weights may be negative, and need not sum to 1. They are then replaced by the valid weights whose
    embedding is nearest to the file's.
    """
    path = Path(path)
    try:
        file = msgspec.json.decode(_content(path).removeprefix(b"\xef\xbb\xbf"), type=_File)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not a table specification of the learnware package: {error}") from None
    beta = np.array(file.beta)
    if len(beta) != len(file.z) or beta.sum() <= 0:
        raise InputError(f"{path} needs a beta for each of its {len(file.z)} points, with a positive sum.")
    points = Specification(file.z, np.full(len(beta), 1 / len(beta)), file.gamma).points
    beta = beta / beta.sum() if beta.sum() > _MAX_MASS else beta
    if beta.min() < 0 or abs(beta.sum() - 1) > 1e-6:
        exact = points.astype(np.float64)
        kernel = np.exp(-file.gamma * squared_distances(exact, exact))
        beta = solve_simplex(kernel, kernel @ beta)
    return Specification(points, beta, file.gamma)


def write_specification(specification: Specification, path: str | Path) -> None:
    """Write a file that `RKMETableSpecification.load` reads. It holds no column names and no row count."""
    file = _File(specification.points.tolist(), specification.weights.tolist(), specification.gamma)
    Path(path).write_bytes(msgspec.json.encode(file))


def _content(path: Path) -> bytes:
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    allowance = Allowance()
    data = allowance.read(path)
    if not data.startswith(ZIP):
        return data
    archive = allowance.open_zip(path.name, data)
    # Windows writes backslashes, and macOS adds a shadow of each file.
    members = {
        _place(member.filename): member
        for member in archive.infolist()
        if not member.filename.startswith("__MACOSX")
    }
    try:
        place = _configured(path, archive, members)
    except InputError:
        # A file with the default name is read even where the configuration does not lead to it.
        defaults = _called(_DEFAULT_FILE, members)
        if len(defaults) != 1:
            raise
        place = defaults[0]
    return read_member(archive, members[place])


def _configured(path: Path, archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> str:
    """The place of the table specification that the configuration names. The outermost one counts."""
    configs = _called(_CONFIG, members)
    configs = [place for place in configs if place.count("/") == min(each.count("/") for each in configs)]
    if len(configs) != 1:
        raise InputError(
            f"{path} must hold one {_CONFIG}, or else one {_DEFAULT_FILE}. "
            f"It holds {len(configs)} and {len(_called(_DEFAULT_FILE, members))}."
        )
    listed = _read_config(path, archive, members[configs[0]]).stat_specifications or [_Listed()]
    tables = list(dict.fromkeys(each.file_name for each in listed if each.class_name in get_args(_Table)))
    if len(tables) != 1:
        found = some(f"{each.class_name} in {each.file_name}" for each in listed)
        raise InputError(f"The {_CONFIG} in {path} must name one RKMETableSpecification, and names {found}.")
    place = _place(posixpath.join(posixpath.dirname(configs[0]), tables[0]))
    if place not in members:
        raise InputError(f"The {_CONFIG} in {path} names {quote(tables[0])}, which the zip does not hold.")
    return place


def _read_config(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> _Config:
    if member.file_size > _MAX_CONFIG_BYTES:
        raise InputError(f"The {_CONFIG} in {path} passes the limit of {_MAX_CONFIG_BYTES:,} bytes.")
    try:
        # This loader makes only text, lists and tables. It builds no object whatever a tag says, and does
        # not expand merge keys, with which a few lines could fill the memory.
        return msgspec.convert(yaml.load(read_member(archive, member), yaml.BaseLoader) or {}, _Config)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"The {_CONFIG} in {path} cannot be read: {' '.join(str(error).split())}") from None


def _place(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _called(name: str, members: dict[str, zipfile.ZipInfo]) -> list[str]:
    return [place for place in members if posixpath.basename(place) == name]

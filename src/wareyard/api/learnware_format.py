"""The table specifications of the `learnware` package, as JSON. Nothing else of a learnware is read."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from wareyard.errors import InputError
from wareyard.methods.rkme.kernel import squared_distances
from wareyard.methods.rkme.simplex import solve_simplex
from wareyard.methods.rkme.specification import MAX_POINTS, Specification
from wareyard.scenarios.data.io.unpack import ZIP, Allowance, read_member

_MEMBER = "stat_spec.json"
_MAX_WEIGHT = 1e18
# An embedding of rows has a mass of 1, and a fitted one is near that. Far more means counts, not shares.
_MAX_MASS = 2.0


class _File(msgspec.Struct):
    z: Annotated[list[list[float]], msgspec.Meta(min_length=1, max_length=MAX_POINTS)]
    beta: list[Annotated[float, msgspec.Meta(ge=-_MAX_WEIGHT, le=_MAX_WEIGHT)]]
    gamma: float
    num_points: int | float = 0
    type: Literal["RKMETableSpecification", "RKMEStatSpecification"] = "RKMETableSpecification"


def read_specification(path: str | Path) -> Specification:
    """Read such a file, or the one in a learnware's zip.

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
    members = [member for member in archive.infolist() if member.filename.rpartition("/")[2] == _MEMBER]
    if len(members) != 1:
        raise InputError(f"{path} must hold one {_MEMBER}, and holds {len(members)}.")
    return read_member(archive, members[0])

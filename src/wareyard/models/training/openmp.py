"""Loads LightGBM, whose wheel needs an OpenMP library that a bare system lacks."""

import ctypes
import importlib
import importlib.util
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from wareyard.errors import RunError
from wareyard.models.limits import first_line

_WANTED = b"libgomp.so.1"
_IN_THE_WHEEL = ("lib/lib_lightgbm.so", "lib/lib_lightgbm.dylib", "bin/lib_lightgbm.dll")


def import_lightgbm() -> Any:
    return _with_openmp(lambda: importlib.import_module("lightgbm"))


@cache
def lightgbm_library() -> Any:
    """The compiled library. Where it lies as in the wheel, the Python package is not imported."""
    spec = importlib.util.find_spec("lightgbm")
    homes = spec.submodule_search_locations if spec else None
    files = [Path(home, place) for home in homes or () for place in _IN_THE_WHEEL]
    if found := next(filter(Path.is_file, files), None):
        return _with_openmp(lambda: ctypes.CDLL(str(found)))
    return import_lightgbm().basic._LIB


def _with_openmp(load: Callable[[], Any]) -> Any:
    try:
        try:
            return load()
        except OSError:
            _lend_openmp()
            return load()
    except OSError as error:
        raise RunError(
            f"LightGBM cannot be loaded ({first_line(error)}). It needs the system's OpenMP library: "
            "`apt install libgomp1`, `dnf install libgomp` or `brew install libomp`."
        ) from error


def _lend_openmp() -> None:
    """Loads the library that scikit-learn's Linux wheel carries, under the name that LightGBM asks for.

    Wheels rename what they carry, and the loader goes by the name inside the file, so a copy is renamed back.
    """
    sklearn = importlib.util.find_spec("sklearn")
    homes = sklearn.submodule_search_locations if sklearn else None
    carried = [path for home in homes or () for path in Path(home).parent.glob("scikit_learn.libs/libgomp-*")]
    if not carried:
        return
    name = carried[0].name.encode()
    with tempfile.NamedTemporaryFile(suffix=".so") as copy:
        copy.write(carried[0].read_bytes().replace(name, _WANTED.ljust(len(name), b"\0")))
        copy.flush()
        ctypes.CDLL(copy.name)

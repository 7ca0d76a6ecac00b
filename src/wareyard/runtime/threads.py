"""One thread for numerical libraries: more would make results depend on the machine, and fight over cores."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def single_threaded() -> Iterator[None]:
    """Covers libraries that are loaded inside the block too, and gives all of them their threads back."""
    loaded = _libraries(len(sys.modules))
    known = {library.filepath for library in loaded.lib_controllers}
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    try:
        with loaded.limit(limits=1), environment(ONE_THREAD):
            yield
    finally:
        for library in _libraries(len(sys.modules)).lib_controllers:
            if library.filepath not in known:
                library.set_num_threads(int(wanted) if wanted.isdecimal() else os.cpu_count() or 1)


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and a new one comes only with a new module."""
    return ThreadpoolController()

"""Trains LightGBM through its C interface.

Its Python package imports scikit-learn, SciPy and pandas, which takes as long as training a hundred models.
"""

import ctypes
from collections.abc import Mapping
from contextlib import ExitStack
from ctypes import byref, c_int64, c_void_p
from typing import Any

import numpy as np

from wareyard.base import Floats
from wareyard.errors import RunError
from wareyard.models.training.openmp import lightgbm_library

_FLOAT32, _BY_ROWS = 0, 1  # the interface's marks for an array's type and order
_FIRST_TEXT_BYTES = 2**18


def boost(parameters: Mapping[str, object], X: Floats, y: Floats, rounds: int) -> str:
    """The text form of the model that `lightgbm.train` makes of these rows in float32."""
    library = lightgbm_library()
    settings = " ".join(f"{name}={value}" for name, value in parameters.items()).encode()
    X, y = np.ascontiguousarray(X, np.float32), np.ascontiguousarray(y, np.float32)
    rows, labels = c_void_p(X.ctypes.data), c_void_p(y.ctypes.data)
    dataset, booster, finished = c_void_p(), c_void_p(), ctypes.c_int()

    def call(function: str, *arguments: Any) -> None:
        if library[f"LGBM_{function}"](*arguments):
            last_error = library["LGBM_GetLastError"]
            last_error.restype = ctypes.c_char_p
            raise RunError(f"LightGBM failed: {last_error().decode(errors='replace').strip()}")

    with ExitStack() as stack:
        call("DatasetCreateFromMat", rows, _FLOAT32, *X.shape, _BY_ROWS, settings, None, byref(dataset))
        stack.callback(call, "DatasetFree", dataset)
        call("DatasetSetField", dataset, b"label", labels, len(y), _FLOAT32)
        call("BoosterCreate", dataset, settings, byref(booster))
        stack.callback(call, "BoosterFree", booster)
        for _ in range(rounds):
            call("BoosterUpdateOneIter", booster, byref(finished))
        room, needed = 0, c_int64(_FIRST_TEXT_BYTES)
        while room < needed.value:
            room = needed.value
            text = ctypes.create_string_buffer(room)
            # From the first round, all rounds, and the columns' importance by splits.
            call("BoosterSaveModelToString", booster, 0, -1, 0, c_int64(room), byref(needed), text)
    return text.value.decode()

"""Keys for memos, so that a memo need not keep its inputs alive."""

import hashlib
from typing import Any

import numpy as np


def digest_of(*parts: Any) -> bytes:
    """SHA-256 of arrays, settings and plain values."""
    hashed = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        hashed.update(repr((part.dtype.str, part.shape) if is_array else part).encode() + b"\0")
        if is_array:
            hashed.update(part.tobytes())
    return hashed.digest()

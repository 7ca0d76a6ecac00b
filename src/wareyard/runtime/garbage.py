"""Looks for cycles of garbage less often. A large run holds millions of objects, and makes few cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_A_COLLECTION = 50_000  # Python's own 700 cost a tenth of a large market's time.


@contextmanager
def rare_collections() -> Iterator[None]:
    first, *later = before = gc.get_threshold()
    gc.set_threshold(first and max(first, OBJECTS_A_COLLECTION), *later)
    try:
        yield
    finally:
        gc.set_threshold(*before)

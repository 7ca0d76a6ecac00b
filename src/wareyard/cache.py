"""The process's one memo, for pure functions of immutable values. A hit equals computing afresh, bit for bit.

Parties that share a process share it. The host that runs them sets its budget.
"""

import threading
from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any, TypeVar

from cachetools import LRUCache

T = TypeVar("T")

MOST_BYTES = 640 * 2**20
_ENTRY_BYTES = 600  # for a key, a small value, and their places in the memo

_memo: LRUCache[Hashable, tuple[Any, float]] = LRUCache(MOST_BYTES, itemgetter(1))
_lock = threading.RLock()


def remembered(key: tuple[Hashable, ...], make: Callable[[], T], size: int | Callable[[T], int] = 0) -> T:
    """What `make` returns, which takes `size` bytes. A key begins with the name of what is computed."""
    with _lock:
        try:
            return _memo[key][0]
        except KeyError:
            pass
        value = make()
        taken = _ENTRY_BYTES + (size(value) if callable(size) else size)
        if taken <= _memo.maxsize:
            _memo[key] = value, taken
        return value


def set_budget(most_bytes: float) -> None:
    """Another budget than the present one empties the memo."""
    global _memo
    with _lock:
        if most_bytes != _memo.maxsize:
            _memo = LRUCache(most_bytes, itemgetter(1))


def forget_everything() -> None:
    with _lock:
        _memo.clear()

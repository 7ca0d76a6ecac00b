"""The process's one memo, for pure functions of immutable values. A hit equals computing afresh, bit for bit.

Parties that share a process share it. The host that runs them sets its budget.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Key: TypeAlias = tuple[Hashable, ...]

MOST_BYTES = 640 * 2**20
_ENTRY_BYTES = 600  # for a key, a small value, and their places in the memo


class _Memo(OrderedDict[Hashable, tuple[Any, float]]):
    """Values and their sizes, the least recently used first. A query looks up hundreds, so it is bare."""

    budget: float = MOST_BYTES
    taken: float = 0


_memo = _Memo()
_lock = threading.RLock()


def remembered(key: Key, make: Callable[[], T], size: int | Callable[[T], int] = 0) -> T:
    """What `make` returns, which takes `size` bytes. A key begins with the name of what is computed."""
    with _lock:
        if (entry := _memo.get(key)) is not None:
            _memo.move_to_end(key)
            return entry[0]
        value = make()
        _keep(key, value, size(value) if callable(size) else size)
        return value


def remembered_each(
    keys: Sequence[Key], make: Callable[[list[Key]], Sequence[T]], size: Callable[[T], int]
) -> list[T]:
    """`remembered` for each key, where making the missing values together is quicker."""
    with _lock:
        found = {key: entry[0] for key in keys if (entry := _memo.get(key)) is not None}
        for key in found:
            _memo.move_to_end(key)
        if missing := [key for key in dict.fromkeys(keys) if key not in found]:
            for key, value in zip(missing, make(missing), strict=True):
                _keep(key, found.setdefault(key, value), size(value))
        return [found[key] for key in keys]


def _keep(key: Key, value: object, size: int) -> None:
    if (taken := _ENTRY_BYTES + size) <= _memo.budget:
        _memo[key] = value, taken
        _memo.taken += taken
        while _memo and _memo.taken > _memo.budget:
            _memo.taken -= _memo.popitem(last=False)[1][1]


def set_budget(most_bytes: float) -> None:
    """Another budget than the present one empties the memo."""
    with _lock:
        if most_bytes != _memo.budget:
            forget_everything()
            _memo.budget = most_bytes


def forget_everything() -> None:
    with _lock:
        _memo.clear()
        _memo.taken = 0

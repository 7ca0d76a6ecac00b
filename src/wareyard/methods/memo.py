"""A bounded memo for results that depend on their key alone."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakSet

import msgspec
import numpy as np

Value = TypeVar("Value")


class Memo(Generic[Value]):
    """Keeps the most recently used results, up to a total weight.

    Keys are digests of the inputs, so the inputs are not kept alive. Parties that share a process share
    a memo, so `compute` must give the same bits whoever calls it, and whatever else they are computing.
    """

    def __init__(self, capacity: int, weigh: Callable[[Value], int] = lambda _: 1) -> None:
        self._room = self._capacity = capacity
        self._weigh = weigh
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        _ALL.add(self)

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The remembered result, or else a fresh one."""
        if key in self._values:
            self._values.move_to_end(key)
            return self._values[key]
        value = self._values[key] = compute()
        self._room -= self._weigh(value)
        while self._room < 0:
            self._room += self._weigh(self._values.popitem(last=False)[1])
        return value

    def clear(self) -> None:
        self._values.clear()
        self._room = self._capacity


_ALL: WeakSet[Memo[Any]] = WeakSet()


def forget_everything() -> None:
    """Empty every memo in this process, so that the next run is timed, or checked, from cold."""
    for memo in _ALL:
        memo.clear()


def digest_of(*parts: Any) -> bytes:
    """A key for arrays, settings and plain values."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(msgspec.msgpack.encode((part.dtype.str, part.shape)) + part.tobytes())
        else:
            hashed.update(repr(part).encode() + b"\0")
    return hashed.digest()

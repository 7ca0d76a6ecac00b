"""A bounded memo for pure functions of immutable values. A hit must equal computing afresh, bit for bit."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_all: "weakref.WeakSet[Recent[Any]]" = weakref.WeakSet()


class Recent(Generic[T]):
    """What was used last, up to a total weight."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity
        self._items: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.RLock()
        _all.add(self)

    def get(self, key: Hashable, make: Callable[[], T], weight: int | Callable[[T], int] = 1) -> T:
        with self._lock:
            if key in self._items:
                self._items.move_to_end(key)
                return self._items[key][0]
            value = make()
            cost = weight(value) if callable(weight) else weight
            self._items[key] = (value, cost)
            self._room -= cost
            while self._room < 0 and len(self._items) > 1:
                self._room += self._items.popitem(last=False)[1][1]
            return value

    def __reduce__(self) -> tuple[type["Recent[T]"], tuple[int]]:
        """A copy starts empty."""
        return Recent, (self._capacity,)

    def clear(self) -> None:
        with self._lock:
            self._items.clear()
            self._room = self._capacity


def forget_everything() -> None:
    """Empty every memo in this process."""
    for memo in _all:
        memo.clear()

"""A bounded memo for pure functions of immutable values."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """What was used last, up to a total weight."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._items: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], T], weight: int = 1) -> T:
        with self._lock:
            if key not in self._items:
                self._items[key] = (make(), weight)
                self._room -= weight
            self._items.move_to_end(key)
            while self._room < 0 and len(self._items) > 1:
                self._room += self._items.popitem(last=False)[1][1]
            return self._items[key][0]

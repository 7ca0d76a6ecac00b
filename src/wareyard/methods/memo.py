"""A bounded memo for results that depend on their key alone."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Memo(Generic[Value]):
    """Keeps the most recently used results.

    Keys are digests of the inputs, so the inputs are not kept alive. Parties that share a process share
    a memo, so `compute` must give the same bits whoever calls it, and whatever else they are computing.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The remembered result, or else a fresh one."""
        if key in self._values:
            self._values.move_to_end(key)
            return self._values[key]
        value = self._values[key] = compute()
        if len(self._values) > self._capacity:
            self._values.popitem(last=False)
        return value

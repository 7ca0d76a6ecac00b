"""Parties' results as plain data. Reading it builds only the record types that the reader names."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.worklog import pack_arrays, unpack_arrays

_PLAIN = (type(None), bool, int, float, str, bytes)


class Values:
    """Numbers, text, bytes, arrays, models, the usual containers, and `records`.

    A record is a named tuple, a dataclass or a struct that is made from its fields, in their order.
    """

    def __init__(self, records: Iterable[type]) -> None:
        self._records = {each.__name__: each for each in records}

    def pack(self, value: object) -> bytes:
        """Raises `TypeError` for what would not come back as it is."""
        try:
            return msgspec.msgpack.encode(self._flat(value))
        except (OverflowError, ValueError) as error:
            raise TypeError(error) from None

    def unpack(self, data: bytes) -> Any:
        return self._built(msgspec.msgpack.decode(data))

    def _flat(self, value: Any) -> Any:
        """Whatever is not plain becomes a list that begins with the name of its type."""
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind in (list, tuple):
            return [kind.__name__, *map(self._flat, value)]
        if kind in (dict, Counter):
            return [kind.__name__, *(self._flat(each) for pair in value.items() for each in pair)]
        if kind is np.ndarray or isinstance(value, np.number | np.bool_):
            return ["array" if kind is np.ndarray else "number", pack_arrays(value)]
        if kind is ModelPart:
            return ["model", value.data]
        if self._records.get(kind.__name__) is not kind:
            raise TypeError(f"a {kind.__name__} is not data")
        return [kind.__name__, *map(self._flat, _fields(value))]

    def _built(self, flat: Any) -> Any:
        if not isinstance(flat, list):
            return flat
        name, *items = (self._built(each) for each in flat)
        match name:
            case "list":
                return items
            case "tuple":
                return tuple(items)
            case "dict" | "Counter":
                pairs = dict(zip(items[::2], items[1::2], strict=True))
                return pairs if name == "dict" else Counter(pairs)
            case "array" | "number":
                (array,) = unpack_arrays(items[0])
                return array if name == "array" else array[()]
            case "model":
                return ModelPart(items[0])
        return self._records[name](*items)


def _fields(record: Any) -> Iterable[Any]:
    if isinstance(record, msgspec.Struct):
        return msgspec.structs.astuple(record)
    if isinstance(record, tuple):
        return record
    return (getattr(record, field.name) for field in dataclasses.fields(record))

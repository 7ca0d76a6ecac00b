"""What a party's heavy work gave in one event, as bytes, so that the event can be repeated without it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

T = TypeVar("T")

_encode = msgspec.msgpack.Encoder().encode
_decode_results = msgspec.msgpack.Decoder(dict[tuple[str, int], bytes]).decode
_decode_arrays = msgspec.msgpack.Decoder(list[tuple[str, tuple[int, ...], bool, bytes]]).decode


class Worklog:
    """A result is known by the name of its work, and by how often the event has asked for that before.

    Nothing is logged outside `begin` and `end`, which the runtime calls.
    """

    def __init__(self) -> None:
        self._results: dict[tuple[str, int], bytes] | None = None
        self._asked: dict[str, int] = {}
        self._added = False

    def once(
        self, name: str, work: Callable[[], T], pack: Callable[[T], bytes], unpack: Callable[[bytes], T]
    ) -> T:
        """What `work` gives. `unpack` must undo `pack` exactly, and repeat any side effect of the work."""
        if self._results is None:
            return work()
        key = name, self._asked.get(name, 0)
        self._asked[name] = key[1] + 1
        if key in self._results:
            return unpack(self._results[key])
        result = work()
        self._results[key], self._added = pack(result), True
        return result

    def array(self, name: str, work: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """For a pure function."""
        return self.once(name, work, pack_arrays, lambda data: unpack_arrays(data)[0])

    def arrays(self, name: str, work: Callable[[], Sequence[NDArray[Any]]]) -> Sequence[NDArray[Any]]:
        return self.once(name, work, lambda several: pack_arrays(*several), unpack_arrays)

    def begin(self, earlier: bytes) -> None:
        """`earlier` is what `end` gave for this very event, or empty."""
        self._results = _decode_results(earlier) if earlier else {}

    def end(self) -> bytes:
        """Empty if there is nothing new to keep."""
        logged = _encode(self._results) if self._added else b""
        self._results, self._added = None, False
        self._asked.clear()
        return logged


def pack_arrays(*values: ArrayLike) -> bytes:
    """The order in memory is kept too, since BLAS may round differently in another."""
    packed = []
    for array in map(np.asarray, values):
        if array.dtype.kind not in "biuf":
            raise TypeError(f"an array of {array.dtype} is not of numbers")
        by_columns = array.flags.f_contiguous and not array.flags.c_contiguous
        packed.append((array.dtype.str, array.shape, by_columns, array.tobytes("F" if by_columns else "C")))
    return _encode(packed)


def unpack_arrays(data: bytes) -> list[NDArray[Any]]:
    return [
        np.frombuffer(values, kind).copy().reshape(shape, order="F" if by_columns else "C")
        for kind, shape, by_columns, values in _decode_arrays(data)
    ]

"""Numeric arrays on the wire: a checked shape, finite values, a chosen precision."""

import math
import zlib
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from wareyard.protocol.errors import Violation, require
from wareyard.protocol.limits import MAX_ARRAY_RANK, MAX_ARRAY_VALUES

Precision: TypeAlias = Literal["float64", "float32", "float16", "8-bit"]
Encoding: TypeAlias = Literal["f8", "f4", "f2", "q1"]

_ENCODINGS: dict[Precision, Encoding] = {"float64": "f8", "float32": "f4", "float16": "f2", "8-bit": "q1"}
_STORED: dict[Encoding, np.dtype[Any]] = {
    "f8": np.dtype("<f8"),
    "f4": np.dtype("<f4"),
    "f2": np.dtype("<f2"),
    "q1": np.dtype("u1"),
}
_RANGE = np.dtype(("<f4", 2))


class PackedArray(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """For "q1", `data` is the lowest value and the step, as two float32, and then a byte for each value."""

    encoding: Encoding
    shape: Annotated[tuple[Annotated[int, msgspec.Meta(ge=0)], ...], msgspec.Meta(max_length=MAX_ARRAY_RANK)]
    compressed: bool
    data: bytes


class Array:
    """An array in a message. `values` is what the recipient will see, rounding included."""

    def __init__(self, packed: PackedArray) -> None:
        self.packed = packed

    @classmethod
    def pack(cls, values: ArrayLike, precision: Precision = "float32", compress: bool = False) -> "Array":
        exact = np.asarray(values, np.float64)
        encoding = _ENCODINGS[precision]
        if encoding == "f2" and np.abs(exact).max(initial=0) > np.finfo(np.float16).max:
            encoding = "f4"
        with np.errstate(all="ignore"):  # What does not fit becomes infinite, and is refused when sent.
            data = _quantise(exact) if encoding == "q1" else exact.astype(_STORED[encoding]).tobytes()
        return cls(PackedArray(encoding, exact.shape, *deflate(data, compress)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.packed.shape

    @cached_property
    def values(self) -> NDArray[np.floating[Any]]:
        """Read-only; float64 if it was sent so, and otherwise float32. Raises `Violation` if malformed."""
        packed, shape = self.packed, self.packed.shape
        count = math.prod(shape)
        if max((count, *shape)) > MAX_ARRAY_VALUES:
            raise Violation(
                "limit", f"an array of shape {shape} is past the limit of {MAX_ARRAY_VALUES:,} values"
            )
        stored = _STORED[packed.encoding]
        start = _RANGE.itemsize if packed.encoding == "q1" else 0
        length = start + count * stored.itemsize
        data = inflate(packed.data, length) if packed.compressed else packed.data
        if len(data) != length:
            raise Violation("schema", f"an array of shape {shape} has {len(data)} bytes, not {length}")
        values = np.frombuffer(data, stored, -1, start).reshape(shape)
        if packed.encoding in ("q1", "f2"):
            with np.errstate(all="ignore"):
                if packed.encoding == "q1":
                    low, step = np.frombuffer(data, _RANGE, count=1)[0]
                    values = low + step * values
                values = np.asarray(values, np.float32)
        require(np.count_nonzero(np.isfinite(values)) == count, "an array holds a value that is not finite")
        values.flags.writeable = False
        return values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Array) and self.packed == other.packed

    def __hash__(self) -> int:
        return hash(self.packed)

    def __repr__(self) -> str:
        return f"Array({self.packed.encoding}, {self.shape})"


def _quantise(values: NDArray[np.float64]) -> bytes:
    low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
    step = (high - low) / 255 or 1.0
    if low < 0 < high:
        # Keep zero on the grid: one-hot columns are mostly zeros, and an offset there would add up.
        step = (high - low) / 254
        low = np.floor(low / step) * step
    codes = np.clip(np.rint((values - low) / step), 0, 255).astype(np.uint8)
    return np.array([low, step], "<f4").tobytes() + codes.tobytes()


def deflate(data: bytes, wanted: bool) -> tuple[bool, bytes]:
    """Whether the data was compressed, which happens only where it pays, and the result."""
    smaller = zlib.compress(data, wbits=-15) if wanted else data
    return (True, smaller) if len(smaller) < len(data) else (False, data)


def inflate(data: bytes, most: int) -> bytes:
    """Decompress at most `most` bytes, so that a bomb costs no more than an honest payload."""
    inflater = zlib.decompressobj(wbits=-15)
    try:
        plain = inflater.decompress(data, most + 1)
    except zlib.error as error:
        raise Violation("schema", f"compressed data is damaged: {error}") from None
    require(len(plain) <= most, f"compressed data expands past {most:,} bytes", "limit")
    require(inflater.eof and not inflater.unused_data, "compressed data does not end where it should")
    return plain

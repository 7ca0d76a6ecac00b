"""A message to plaintexts and back: its body first, and then each specification and model in it."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from wareyard.cache import remembered
from wareyard.protocol.errors import Violation, require
from wareyard.protocol.limits import MAX_PARTS
from wareyard.protocol.messages.arrays import Array, PackedArray
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.parts import ModelPart, Part
from wareyard.protocol.messages.schema import named
from wareyard.protocol.rules import Rule

_PART_OVERHEAD = 2048


class Plain(NamedTuple):
    data: bytes
    digest: bytes

    @classmethod
    def of(cls, data: bytes) -> "Plain":
        return cls(data, hashlib.sha256(data).digest())


def encode(message: Message) -> list[Plain]:
    """The body names each part by its position. Nothing is checked here: `decode` does that."""
    parts: list[Plain] = []

    def pack(value: Any) -> Any:
        if isinstance(value, Array):
            return value.packed
        if isinstance(value, Part):
            parts.append(Plain(value.data, value.digest))
            return len(parts)
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(
            f"a message cannot hold a {type(value).__name__}. "
            "Use Array.pack, SpecPart.pack, home.export or a tuple"
        )

    try:
        body = msgspec.msgpack.encode(message, enc_hook=pack)
    except (TypeError, OverflowError) as error:
        raise Violation("schema", str(error)) from None
    return [Plain.of(body), *parts]


def decode(rule: Rule, plains: Sequence[Plain], checked: Callable[[bytes], bool] | None = None) -> Message:
    """The message, with every field, array, specification and model checked. Raises `Violation`.

    `checked` says, by its digest, whether a model part has been checked elsewhere.
    """
    if not 1 <= len(plains) <= MAX_PARTS:
        raise Violation("limit", f"a message has from 1 to {MAX_PARTS} parts")
    used = 0

    def unpack(field: type, value: Any) -> Array | Part:
        nonlocal used
        if field is Array:
            array = Array(msgspec.convert(value, PackedArray, builtin_types=(bytes,)))
            _ = array.values
            return array
        used += 1
        require(value == used and used < len(plains), "the body names a part that is not there")
        if checked and field is ModelPart and checked(plains[used].digest):
            return ModelPart(plains[used].data)
        return _checked_part(field, plains[used])

    try:
        message = msgspec.msgpack.decode(plains[0].data, type=rule.message, dec_hook=unpack)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Violation(
            "schema", f"not a valid {rule.message.kind!r}: {named(rule.message, error)}"
        ) from None
    require(used == len(plains) - 1, "the message carries a part that its body does not name")
    if rule.check_sizes:
        rule.check_sizes(message)
    message.check()
    return message


def _checked_part(field: type[Part], plain: Plain) -> Part:
    """Parties that share a process share the checked copy of a part that they all receive."""

    def check() -> Part:
        part = field(plain.data)
        part.check()
        return part

    return remembered((field.__name__, plain.digest), check, len(plain.data) + _PART_OVERHEAD)

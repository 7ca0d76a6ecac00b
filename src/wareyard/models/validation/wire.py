"""Counts the fields in an ONNX file before it is parsed.

An empty operator takes two bytes in the file and over a hundred in memory, so a file within the size limit
could still fill the machine while it is being read.
"""

import re
from typing import Any

from onnx import AttributeProto, ModelProto

from wareyard.models.limits import MAX_FIELDS, ModelError, require

NOT_ONNX = "the model is not an ONNX file"

_FIXED_LENGTHS = {1: 8, 5: 4}  # by protobuf's wire type; 0 is a varint, and 2 has a length before it
# A tree's tables are runs of floats, integers or short words. They cost little memory, and count as one.
_TABLE = re.compile(rb"(?:=.{4}|@[\x80-\xff]{0,9}+.|J\x04LEAF|J\x09BRANCH_..|J\x0aBRANCH_...)*+", re.DOTALL)


def count_fields(data: bytes) -> None:
    """Raises `ModelError` if there are too many, or if the bytes are not protobuf at all."""
    pending: list[tuple[Any, int, int]] = [(ModelProto.DESCRIPTOR, 0, len(data))]
    count = 0
    while pending:
        message, at, end = pending.pop()
        while at < end:
            count += 1
            if count > MAX_FIELDS:
                raise ModelError(f"the model has over {MAX_FIELDS:,} fields")
            tag, at = _varint(data, at)
            if tag & 7 == 2:
                length, at = _varint(data, at)
                field = message.fields_by_number.get(tag >> 3) if tag < 2**32 else None
                if field and field.message_type:
                    pending.append((field.message_type, at, at + length))
                at += length
            elif tag & 7 == 0:
                _, at = _varint(data, at)
            else:
                at += _FIXED_LENGTHS.get(tag & 7, len(data))
            if message is AttributeProto.DESCRIPTOR and at < end and (table := _TABLE.match(data, at, end)):
                at = table.end()
        require(at == end, NOT_ONNX)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ModelError(NOT_ONNX)

"""Escapes control characters, so that a name in exported text cannot break a line or steer a terminal."""

import re

# Beyond the first 32: the other controls, the separators of lines, and the marks that reorder text.
_FURTHER = "\x7f-\x9f\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
_IN_TEXT = re.compile(f"[\x00-\x1f{_FURTHER}]")
# An encoder has escaped the first 32 in strings already, and those outside are the layout.
_IN_JSON = re.compile(f"[{_FURTHER}]")


def escaped(text: str) -> str:
    """The text on one line, with each control character as Python writes it."""
    return _IN_TEXT.sub(lambda found: ascii(found[0])[1:-1], text)


def escaped_json(encoded: bytes) -> bytes:
    """JSON of the same value, with no raw control character in its strings."""
    return _IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded.decode()).encode()

"""Data that travels inside the page. `unpack` in templates/page.js reverses it."""

import base64
import zlib


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 5)).decode()

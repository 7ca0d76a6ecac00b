"""Points out numbers such as -9999 that probably stand for "no value"."""

import re
from collections.abc import Iterator

import numpy as np

from wareyard.base import Floats
from wareyard.scenarios.data.notes import Note, Private, count, quote

USUAL = re.compile(r"-[19]|-\d0{2,}|-?(9{2,}[0-8]?(\.9+)?|7{3,}|8{3,}|3276[78]|65535|214748364[78])")


def sentinel_notes(name: str, values: Floats) -> Iterator[Note]:
    """An extreme of a usual form, which is the only negative value or lies far from all the others."""
    values = values[~np.isnan(values)]
    for extreme in (np.min, np.max):
        while len(values) and USUAL.fullmatch(text := f"{(value := extreme(values)):.12g}"):
            rest = values[values != value]
            if not len(rest) or not np.ptp(rest):
                break
            far = np.abs(rest - value).min() > (1 if value < 0 else 3) * np.ptp(rest) and abs(value) > 1
            if not (far or (value < 0 <= rest.min() and (value < -1 or len(np.unique(rest)) > 20))):
                break
            yield Note(
                f"Column {quote(name)} has ",
                Private(text, "one number"),
                f" in {count(len(values) - len(rest), 'row')}, apart from its other values. "
                "If that means no value, set data.read.missing",
                Private(f" = [{text}]"),
                ".",
            )
            values = rest

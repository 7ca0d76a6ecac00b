"""The error for data that can be read in more than one way."""

from typing import Literal

from wareyard.errors import InputError

Key = Literal[
    "read.decimal", "read.dates", "read.sheet", "read.missing", "read.totals", "images.size", "drop"
]


class AmbiguousError(InputError):
    """A run stops here. `wareyard init` instead writes `guess` under `key`, for the user to check."""

    def __init__(self, message: str, key: Key, guess: str | int) -> None:
        super().__init__(message)
        self.key = key
        self.guess = guess

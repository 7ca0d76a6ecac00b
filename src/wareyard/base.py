"""What every layer shares: array types, the base of all settings, and named random streams."""

import hashlib
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Layer: TypeAlias = tuple[Floats, Floats]  # a network's weights (inputs, outputs) and biases (outputs,)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One table of a scenario file.

    Bound values with `Annotated[..., msgspec.Meta(...)]`, and raise `InputError` from
    `__post_init__` for a rule that spans keys.
    """


def stream(seed: int, *names: str | int) -> np.random.Generator:
    """A random stream that depends on the seed and the names alone, never on the order of calls."""
    label = hashlib.sha256(msgspec.msgpack.encode((str(seed), *names))).digest()
    return np.random.default_rng(int.from_bytes(label))

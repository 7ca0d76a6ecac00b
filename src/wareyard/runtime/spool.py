"""Holds envelopes that are on their way, up to a bound. Any other is read back from the trace."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from wareyard.protocol.crew import Shared
from wareyard.runtime.calls import Slice

_MEMORY_BYTES = 32 * 2**20
# Lending a host a bundle costs about half a millisecond. Where thousands of parties send at once, their
# envelopes arrive shuffled, and a call would need a bundle for each. Reading those from the trace is quicker.
_BUNDLES_A_CALL = 32


@dataclass(eq=False, slots=True)
class Bundle:
    """Envelopes that a host has put in the object store for another. `era` counts the deaths before it."""

    shared: Shared
    era: int


class Piece(NamedTuple):
    bundle: Bundle
    start: int
    end: int


Held: TypeAlias = bytes | Piece | None


class Spool:
    """`recorded` reads an envelope by its lane and number. Bundles may take `object_bytes` together."""

    def __init__(self, recorded: Callable[[int, int], bytes], object_bytes: float) -> None:
        self._recorded = recorded
        self._room, self._object_room = _MEMORY_BYTES, object_bytes
        self._era = 0
        self._travelling: dict[tuple[int, int], Held] = {}

    def admit(self, bundles: Sequence[tuple[Shared, int]]) -> list[Bundle | None]:
        """A call's bundles, with None for each that there is no room for."""
        admitted: list[Bundle | None] = []
        for shared, size in bundles:
            fits = size <= self._object_room
            self._object_room -= size * fits
            admitted.append(Bundle(shared, self._era) if fits else None)
        return admitted

    def hold(self, envelope: bytes | Slice, bundles: Sequence[Bundle | None]) -> Held:
        if isinstance(envelope, Slice):
            bundle = bundles[envelope.bundle]
            return Piece(bundle, envelope.start, envelope.end) if bundle else None
        if len(envelope) > self._room:
            return None
        self._room -= len(envelope)
        return envelope

    def register(self, lane: int, message: int, held: Held) -> None:
        """Once for each `hold`, when the envelope has been recorded."""
        if held:
            self._travelling[lane, message] = held

    def forget(self, lane: int, message: int) -> Held:
        held = self._travelling.pop((lane, message), None)
        if isinstance(held, bytes):
            self._room += len(held)
        elif held:
            self._object_room += held.end - held.start
        return held

    def deliver(self, messages: Sequence[tuple[int, int]]) -> list[bytes | Piece]:
        """One call's recorded envelopes, by lane and number, as often as they are asked for."""
        found = [self.forget(*message) for message in messages]
        sizes = Counter[Bundle]()
        for held in found:
            if isinstance(held, Piece) and held.bundle.era == self._era:
                sizes[held.bundle] += held.end - held.start
        fullest = dict(sizes.most_common(_BUNDLES_A_CALL))
        return [
            held if isinstance(held, bytes) or (held and held.bundle in fullest) else self._recorded(*message)
            for message, held in zip(messages, found, strict=True)
        ]

    def distrust_bundles(self) -> None:
        """A bundle dies with the host that made it, and others may have died unnoticed."""
        self._era += 1

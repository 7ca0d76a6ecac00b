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
    """Envelopes that a host has put in the object store for another. `left` bytes have yet to arrive."""

    size: int
    left: int


class Piece(NamedTuple):
    bundle: Bundle
    start: int
    end: int


class Loan(NamedTuple):
    """One call's envelopes, and the bundles that some of them lie in."""

    envelopes: list[bytes | Slice]
    bundles: list[Shared]


Held: TypeAlias = bytes | Piece | None


class Spool:
    """`recorded` reads an envelope by its lane and number. Bundles may take `object_bytes` together."""

    def __init__(self, recorded: Callable[[int, int], bytes], object_bytes: float) -> None:
        self._recorded = recorded
        self._room, self._object_room = _MEMORY_BYTES, object_bytes
        self._stored: dict[Bundle, Shared] = {}
        self._travelling: dict[tuple[int, int], Held] = {}

    def admit(self, bundles: Sequence[tuple[Shared, int]]) -> list[Bundle | None]:
        """A call's bundles, with None for each that there is no room for."""
        admitted: list[Bundle | None] = []
        for shared, size in bundles:
            admitted.append(bundle := Bundle(size, size) if size <= self._object_room else None)
            if bundle:
                self._stored[bundle] = shared
                self._object_room -= size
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

    def forget(self, lane: int, message: int) -> None:
        held = self._travelling.pop((lane, message), None)
        if isinstance(held, bytes):
            self._room += len(held)
        elif held:
            held.bundle.left -= held.end - held.start
            if not held.bundle.left:
                self._let_go(held.bundle)

    def deliver(self, messages: Sequence[tuple[int, int]]) -> Loan:
        """One call's recorded envelopes, by lane and number, as often as they are asked for."""
        found = [self._travelling.get(message) for message in messages]
        sizes = Counter[Bundle]()
        for held in found:
            if isinstance(held, Piece) and held.bundle in self._stored:
                sizes[held.bundle] += held.end - held.start
        ranked = [bundle for bundle, _ in sizes.most_common()]
        places = {bundle: place for place, bundle in enumerate(ranked[:_BUNDLES_A_CALL])}
        loan = Loan([], [self._stored[bundle] for bundle in places])
        for message, held in zip(messages, found, strict=True):
            if isinstance(held, Piece) and held.bundle in places:
                loan.envelopes.append(Slice(places[held.bundle], held.start, held.end))
            else:
                loan.envelopes.append(held if isinstance(held, bytes) else self._recorded(*message))
            self.forget(*message)
        # The rest of these is as scattered, so they would fill the store until the last of it arrived. Ray
        # would spill them, and reading one back takes a hundred times as long as lending it.
        for bundle in ranked[_BUNDLES_A_CALL:]:
            self._let_go(bundle)
        return loan

    def distrust_bundles(self) -> None:
        """A bundle dies with the host that made it, and others may have died unnoticed."""
        for bundle in list(self._stored):
            self._let_go(bundle)

    def _let_go(self, bundle: Bundle) -> None:
        if self._stored.pop(bundle, None) is not None:
            self._object_room += bundle.size

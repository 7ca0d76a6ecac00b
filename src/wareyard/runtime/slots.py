"""The driver's record of one host: what it has been given, and what it has yet to answer."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from wareyard.runtime.calls import Refusing, Waking
from wareyard.runtime.events import Begin, Event
from wareyard.runtime.router import Sending

# Calls and their results are cut to these sizes, so that progress shows and memory stays bounded.
BYTES_A_CALL = 4 * 2**20
_EVENTS_A_CALL = 256
_BEGINNINGS_A_CALL, _MOST_BEGINNINGS = 4, 32
# One call runs while the next is on its way, so that a host need not wait for the driver.
_CALLS_A_HOST = 2


@dataclass(slots=True)
class Pending:
    """An event that is out. `size` is its envelope's."""

    lane: int
    event: Event
    size: int
    actions: list[Sending | Waking | Refusing] | None = None


@dataclass(eq=False)
class Slot:
    """The host has the events in `sent`, whose envelopes come to `load` bytes, and not yet `waiting`."""

    number: int
    parties: list[int]
    worker: Any
    crews: dict[int, list[Any]] = field(default_factory=dict)  # each party's members
    waiting: deque[Pending] = field(default_factory=deque)
    sent: deque[Pending] = field(default_factory=deque)
    load: int = 0
    tickets: deque[Any] = field(default_factory=deque)
    deaths: int = 0
    # With the journals, these are all that led to its state.
    briefed: bool = False
    admitted: list[int] = field(default_factory=list)  # where each batch of its parties begins
    pages: list[tuple[int, int]] = field(default_factory=list)
    forks: dict[int, float] = field(default_factory=dict)  # the lanes that it is in, beyond the set-up

    @property
    def wants_call(self) -> bool:
        """A second call waits until it is full, since a call costs as much as ten small events."""
        if not self.tickets:
            return True
        full = len(self.waiting) >= self._batch_length() and self.load < BYTES_A_CALL
        return full and len(self.tickets) < _CALLS_A_HOST

    def next_batch(self) -> list[Pending]:
        """It may be empty, if the host cut its last result short and still has enough to do."""
        most = self._batch_length()
        most = min(most, _CALLS_A_HOST * most - len(self.sent))
        batch: list[Pending] = []
        while self.waiting and len(batch) < most and self.load < BYTES_A_CALL:
            batch.append(pending := self.waiting.popleft())
            self.load += pending.size
        self.sent.extend(batch)
        return batch

    def take_back(self) -> None:
        """All that a dead host had not answered is to be sent again."""
        self.waiting.extendleft(reversed(self.sent))
        self.sent, self.load, self.tickets = deque(), 0, deque()

    def _batch_length(self) -> int:
        first = self.waiting[0] if self.waiting else None
        if first and not first.lane and isinstance(first.event.what, Begin):  # Parties train when they begin.
            return min(max(_BEGINNINGS_A_CALL, len(self.parties) // 8), _MOST_BEGINNINGS)
        return _EVENTS_A_CALL

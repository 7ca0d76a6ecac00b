"""Keeps all hosts busy with the events that are ready, and rebuilds a host whose process dies."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wareyard.errors import WorkerDiedError
from wareyard.progress import Progress
from wareyard.protocol.port import Kept, Refusal, Timer
from wareyard.runtime.backend import Backend
from wareyard.runtime.events import Arrival, Begin, Event, pack
from wareyard.runtime.host import Briefing, Guest, Host, Result
from wareyard.runtime.journal import Journal
from wareyard.runtime.router import Action, Posting
from wareyard.runtime.spool import Spool
from wareyard.runtime.store import StateStore

# Calls and their results are cut to these sizes, so that progress shows and memory stays bounded.
_BYTES_A_CALL = 4 * 2**20
_EVENTS_A_CALL = 256
_BEGINNINGS_A_CALL = 4
_GUESTS_A_CALL = 256
# One call runs while the next is on its way, so that a host need not wait for the driver.
_CALLS_A_HOST = 2
_CALLS_A_WORKER = 6
# A replacement may be placed on a node whose death Ray has not yet noticed, so one rebuild is not enough.
_REBUILDS_IN_A_ROW = 3


@dataclass(slots=True)
class _Turn:
    event: Event
    size: int
    actions: list[Action] | None = None


@dataclass(eq=False)
class _Slot:
    """A host. It has the turns in `sent`, whose envelopes come to `load` bytes, and not yet `waiting`."""

    number: int
    parties: list[int]
    worker: Any
    waiting: deque[_Turn] = field(default_factory=deque)
    sent: deque[_Turn] = field(default_factory=deque)
    load: int = 0
    tickets: deque[Any] = field(default_factory=deque)
    deaths: int = 0
    # With the journals, these are all that led to its state.
    briefing: Briefing | None = None
    admitted: list[list[Guest]] = field(default_factory=list)
    pages: list[tuple[int, int]] = field(default_factory=list)
    fork: tuple[int, float] | None = None


class Hosts:
    """`placement` lists each host's parties. Scratch files go to `folder`."""

    def __init__(
        self,
        backend: Backend,
        placement: list[list[int]],
        names: Sequence[str],
        spool: Spool,
        folder: Path,
        progress: Progress,
        store: StateStore | None = None,
    ) -> None:
        self._store = store
        self._backend = backend
        self._names = names
        self._spool = spool
        self._progress = progress
        with ExitStack() as files:
            self._setup_journal = files.enter_context(closing(Journal(folder)))
            self._lane_journal = files.enter_context(closing(Journal(folder)))
            self._slots = [_Slot(n, parties, backend.start(Host)) for n, parties in enumerate(placement)]
            self._files = files.pop_all()
        self._slot_of = {party: slot for slot in self._slots for party in slot.parties}
        self._turns: deque[_Turn] = deque()
        # Sets that keep their order: the hosts that have unanswered events, and those that have calls.
        self._needed: dict[_Slot, None] = {}
        self._called: dict[_Slot, None] = {}

    def close(self) -> None:
        with self._files:
            for slot in self._slots:
                self._backend.stop(slot.worker)

    def admit(self, briefing: Briefing, guests: Sequence[Guest]) -> None:
        """Each host is given its own parties and their secrets, and no others."""
        for slot, _ in self._ask("brief", dict.fromkeys(self._slots, (briefing,))):
            slot.briefing = briefing
        for start in range(0, max(len(slot.parties) for slot in self._slots), _GUESTS_A_CALL):
            calls = {
                slot: ([guests[number] for number in slot.parties[start : start + _GUESTS_A_CALL]],)
                for slot in self._slots
                if start < len(slot.parties)
            }
            for slot, _ in self._ask("admit", calls):
                slot.admitted.append(*calls[slot])

    def restore(self, party: int, pages: int) -> None:
        for number in range(pages):
            for slot, _ in self._ask("restore", {self._slot_of[party]: (party, self._page(number))}):
                slot.pages.append((party, number))
            self._progress.advance()

    def fork(self, lane: int, elapsed: float) -> None:
        self._lane_journal.clear()
        for slot, _ in self._ask("fork", dict.fromkeys(self._slots, (lane, elapsed))):
            slot.fork = lane, elapsed

    def outcomes(self) -> dict[str, object]:
        return self._by_party("outcomes")

    def spending(self) -> dict[str, dict[str, float]]:
        """Of the parties that have spent any privacy."""
        return self._by_party("spending")

    def _by_party(self, method: str) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for _, answers in self._ask(method, dict.fromkeys(self._slots, ())):
            merged |= answers
        return {name: merged[name] for name in self._names if name in merged}

    def give(self, events: Iterable[Event]) -> bool:
        """Start on these events, after all earlier ones. False if no event is left to `take`."""
        for event in events:
            turn = _Turn(event, event.what.size if isinstance(event.what, Arrival) else 0)
            slot = self._slot_of[event.party]
            self._turns.append(turn)
            slot.waiting.append(turn)
            self._needed[slot] = None
        self._feed()
        return bool(self._turns)

    def take(self) -> Iterator[list[Action]]:
        """Wait for one call. Yields what events led to, in the order of giving, as far as that is known."""
        heads = {slot.tickets[0]: slot for slot in self._called}
        slot = heads[self._backend.next_done(list(heads))]
        try:
            results = self._backend.result(slot.tickets.popleft())
        except WorkerDiedError as error:
            slot.waiting.extendleft(reversed(slot.sent))
            slot.sent, slot.load, slot.tickets = deque(), 0, deque()
            self._rebuild(slot, error)
        else:
            self._note(slot, results)
        if not slot.tickets:
            del self._called[slot]
        if not slot.sent and not slot.waiting:
            self._needed.pop(slot, None)
        self._feed()
        while self._turns and (actions := self._turns[0].actions) is not None:
            self._turns.popleft()
            yield actions

    def _feed(self) -> None:
        room = _CALLS_A_WORKER * self._backend.workers - sum(len(slot.tickets) for slot in self._called)
        for slot in self._needed:
            if room <= 0:
                return
            # A second call waits until it is full, since a call costs as much as ten small events.
            while not slot.tickets or (len(slot.tickets) < _CALLS_A_HOST and _has_full_batch(slot)):
                events = _next_batch(slot)
                arguments = pack(events), self._envelopes(events), _BYTES_A_CALL
                slot.tickets.append(self._backend.call(slot.worker, "step", *arguments))
                self._called[slot] = None
                room -= 1

    def _note(self, slot: _Slot, results: list[list[Result]]) -> None:
        """The results are those of the host's oldest unanswered events."""
        events, changes = [], []
        for outputs in results:
            turn = slot.sent.popleft()
            events.append(turn.event)
            slot.load -= turn.size
            turn.actions = []
            for output in outputs:
                if isinstance(output, Kept):
                    changes.append(output.change)
                elif isinstance(output, (Timer, Refusal)):
                    turn.actions.append(output)
                else:
                    turn.actions.append(Posting(output[0], self._spool.hold(output[1])))
        if changes and self._store:
            self._store.keep(changes)
        if self._backend.separate:
            (self._lane_journal if slot.fork else self._setup_journal).write(slot.number, events)
        slot.deaths = 0
        self._progress.advance(len(results))

    def _ask(self, method: str, arguments: Mapping[_Slot, tuple[Any, ...]]) -> Iterator[tuple[_Slot, Any]]:
        """One call on each of these hosts, all at once."""
        tickets = deque(self._backend.call(slot.worker, method, *arguments[slot]) for slot in arguments)
        for slot in arguments:
            ticket = tickets.popleft()
            while True:
                try:
                    result = self._backend.result(ticket)
                    break
                except WorkerDiedError as error:
                    self._rebuild(slot, error)
                    ticket = self._backend.call(slot.worker, method, *arguments[slot])
            slot.deaths = 0
            yield slot, result

    def _rebuild(self, slot: _Slot, death: WorkerDiedError) -> None:
        first, *others = slot.parties
        guests = self._names[first] + (f" and {len(others):,} more" if others else "")
        while slot.deaths < _REBUILDS_IN_A_ROW:
            slot.deaths += 1
            self._progress.note(f"The host of {guests} died. Rebuilding it from the trace.")
            self._backend.stop(slot.worker)
            slot.worker = self._backend.start(Host)
            try:
                for call in self._history(slot):
                    self._backend.result(self._backend.call(slot.worker, *call))
                return
            except WorkerDiedError as error:
                death = error
        raise WorkerDiedError(
            f"The host of {guests} died {slot.deaths + 1} times in a row. {death}"
        ) from death

    def _history(self, slot: _Slot) -> Iterator[tuple[Any, ...]]:
        """The calls that bring a new worker to where the host was."""
        if slot.briefing:
            yield "brief", slot.briefing
        for guests in slot.admitted:
            yield "admit", guests
        for party, number in slot.pages:
            yield "restore", party, self._page(number)
        for events in self._setup_journal.read(slot.number):
            yield "replay", pack(events), self._envelopes(events)
        if slot.fork:
            yield "fork", *slot.fork
            for events in self._lane_journal.read(slot.number):
                yield "replay", pack(events), self._envelopes(events)

    def _envelopes(self, events: Sequence[Event]) -> list[bytes]:
        deliver = self._spool.deliver
        return [deliver(what.message) if isinstance(what := event.what, Arrival) else b"" for event in events]

    def _page(self, number: int) -> object:
        assert self._store
        return self._store.page(number)


def _batch_length(slot: _Slot) -> int:
    if slot.waiting and isinstance(slot.waiting[0].event.what, Begin):  # Parties train when they begin.
        return min(max(_BEGINNINGS_A_CALL, len(slot.parties) // 100), _EVENTS_A_CALL)
    return _EVENTS_A_CALL


def _has_full_batch(slot: _Slot) -> bool:
    return len(slot.waiting) >= _batch_length(slot) and slot.load < _BYTES_A_CALL


def _next_batch(slot: _Slot) -> list[Event]:
    """It may be empty, if the host cut its last result short and still has enough to do."""
    most = _batch_length(slot)
    most = min(most, _CALLS_A_HOST * most - len(slot.sent))
    events: list[Event] = []
    while slot.waiting and len(events) < most and slot.load < _BYTES_A_CALL:
        slot.sent.append(turn := slot.waiting.popleft())
        slot.load += turn.size
        events.append(turn.event)
    return events

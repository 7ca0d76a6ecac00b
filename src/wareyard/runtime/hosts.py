"""Runs a window of events on all hosts at once, and rebuilds a host whose process dies."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wareyard.progress import Progress
from wareyard.protocol.endpoint import Kept, Output
from wareyard.protocol.roster import SETUP
from wareyard.runtime.backend import Backend, WorkerDiedError
from wareyard.runtime.events import Arrival, Begin, Event
from wareyard.runtime.host import Guest, Host, Terms
from wareyard.runtime.keeper import Keeper

# Calls are cut to these sizes, so that progress shows and no call outgrows Ray's object store.
_BYTES_A_CALL = 32 * 2**20
_EVENTS_A_CALL = 200
_BEGINNINGS_A_CALL = 4
# A replacement may be placed on a node whose death Ray has not yet noticed, so one rebuild is not enough.
_REBUILDS_IN_A_ROW = 3


class _Call(NamedTuple):
    host: int
    method: str
    arguments: tuple[Any, ...] = ()


@dataclass
class _Slot:
    """A host's worker, and every call that led to its state. The envelopes' bytes stay in the trace."""

    worker: Any
    setup: list[_Call] = field(default_factory=list)
    lane: list[_Call] = field(default_factory=list)
    deaths: int = 0

    def log(self, call: _Call) -> None:
        self.deaths = 0
        if call.method == "fork":
            self.lane = [call]
        elif call.method != "outcomes":
            (self.lane or self.setup).append(_with_envelopes(call, lambda _: b""))


class Hosts:
    """`placement` lists each host's parties, and `envelope` reads a message back from the trace."""

    def __init__(
        self,
        backend: Backend,
        placement: list[list[int]],
        names: Sequence[str],
        envelope: Callable[[int], bytes],
        progress: Progress,
        keeper: Keeper | None = None,
    ) -> None:
        self._keeper, self._lane = keeper, SETUP
        self._backend = backend
        self._placement = placement
        self._names = names
        self._envelope = envelope
        self._progress = progress
        self._host_of = {party: host for host, parties in enumerate(placement) for party in parties}
        self._slots = [_Slot(backend.start(Host)) for _ in placement]

    def close(self) -> None:
        for slot in self._slots:
            self._backend.stop(slot.worker)

    def admit(self, terms: Terms, guests: Sequence[Guest]) -> None:
        """Each host is given its own parties and their secrets, and no others."""
        self._everywhere("admit", lambda parties: (terms, [guests[number] for number in parties]))

    def restore(self, party: int, pages: int) -> None:
        """The log names each page by its number."""
        for number in range(pages):
            for _ in self._each([_Call(self._host_of[party], "restore", (party, number))]):
                self._progress.advance()

    def fork(self, lane: str, elapsed: float) -> None:
        self._lane = lane
        self._everywhere("fork", lambda _: (lane, elapsed))

    def outcomes(self) -> dict[str, object]:
        parts = self._everywhere("outcomes", lambda _: ())
        merged = {name: outcome for part in parts for name, outcome in part.items()}
        return {name: merged[name] for name in self._names}

    def step(self, events: Sequence[Event]) -> list[list[Output]]:
        """What each event led to, in the events' order."""
        by_host = defaultdict(list)
        for position, event in enumerate(events):
            by_host[self._host_of[event.party]].append(position)
        batches = [(host, batch) for host, places in by_host.items() for batch in _batches(places, events)]
        calls = [_Call(host, "step", ([events[position] for position in batch],)) for host, batch in batches]
        outputs: list[list[Output]] = [[] for _ in events]
        for index, results in self._each(calls):
            changes = [each.change for result in results for each in result if isinstance(each, Kept)]
            if changes and self._keeper:
                self._keeper.keep(self._lane, changes)
            for position, result in zip(batches[index][1], results, strict=True):
                outputs[position] = [each for each in result if not isinstance(each, Kept)]
            self._progress.advance(len(results))
        return outputs

    def _everywhere(self, method: str, arguments: Callable[[list[int]], tuple[Any, ...]]) -> list[Any]:
        calls = [_Call(host, method, arguments(parties)) for host, parties in enumerate(self._placement)]
        return [result for _, result in self._each(calls)]

    def _each(self, calls: Sequence[_Call]) -> Iterator[tuple[int, Any]]:
        """Each call's position and result: in order for one host, and as they finish among hosts."""
        queues: defaultdict[int, deque[tuple[int, Any]]] = defaultdict(deque)
        for index, call in enumerate(calls):
            queues[call.host].append((index, self._submit(call)))
        while heads := {queue[0][1]: host for host, queue in queues.items() if queue}:
            host = heads[self._backend.next_done(list(heads))]
            index, ticket = queues[host][0]
            try:
                result = self._backend.result(ticket)
            except WorkerDiedError as error:
                self._rebuild(host, error)
                queues[host] = deque((index, self._submit(calls[index])) for index, _ in queues[host])
                continue
            queues[host].popleft()
            if self._backend.separate:
                self._slots[host].log(calls[index])
            yield index, result

    def _submit(self, call: _Call) -> Any:
        arguments = call.arguments
        if call.method == "restore" and self._keeper:
            arguments = arguments[0], self._keeper.page(arguments[1])
        return self._backend.call(self._slots[call.host].worker, call.method, *arguments)

    def _rebuild(self, host: int, death: WorkerDiedError) -> None:
        """Replay the log into a new worker. What its parties send was sent before, and is dropped."""
        slot, (first, *others) = self._slots[host], self._placement[host]
        guests = self._names[first] + (f" and {len(others):,} more" if others else "")
        while slot.deaths < _REBUILDS_IN_A_ROW:
            slot.deaths += 1
            self._progress.note(f"The host of {guests} died. Rebuilding it from the trace.")
            self._backend.stop(slot.worker)
            slot.worker = self._backend.start(Host)
            try:
                for call in (*slot.setup, *slot.lane):
                    self._backend.result(self._submit(_with_envelopes(call, self._envelope)))
                return
            except WorkerDiedError as error:
                death = error
        raise WorkerDiedError(
            f"The host of {guests} died {slot.deaths + 1} times in a row. {death}"
        ) from death


def _with_envelopes(call: _Call, envelope: Callable[[int], bytes]) -> _Call:
    if call.method != "step":
        return call
    events = [
        event._replace(what=what._replace(data=envelope(what.message)))
        if isinstance(what := event.what, Arrival)
        else event
        for event in call.arguments[0]
    ]
    return call._replace(arguments=(events,))


def _batches(positions: list[int], events: Sequence[Event]) -> Iterator[list[int]]:
    most = _EVENTS_A_CALL
    if isinstance(events[positions[0]].what, Begin):  # Parties train when they begin.
        most = max(_BEGINNINGS_A_CALL, len(positions) // 100)
    batch: list[int] = []
    size = 0
    for position in positions:
        what = events[position].what
        batch.append(position)
        size += len(what.data) if isinstance(what, Arrival) else 0
        if len(batch) >= most or size >= _BYTES_A_CALL:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

"""Places the parties on hosts, and runs a window of events on all of them at once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

from wareyard.errors import InputError
from wareyard.protocol.endpoint import Output
from wareyard.protocol.party import Party
from wareyard.runtime.backend import Backend, WorkerDiedError
from wareyard.runtime.events import Arrival, Begin, Event
from wareyard.runtime.host import Guest, Host, Terms

Isolation: TypeAlias = Literal["role", "party"]

MAX_ISOLATED_PARTIES = 256
# Calls are cut to these sizes, so that progress shows and no call outgrows Ray's object store.
_BYTES_A_CALL = 32 * 2**20
_EVENTS_A_CALL = 200
_BEGINNINGS_A_CALL = 4


def check_isolation(isolation: Isolation, parties: int) -> None:
    if isolation == "party" and parties > MAX_ISOLATED_PARTIES:
        raise InputError(
            f'isolation = "party" starts a process for each party, and is limited to {MAX_ISOLATED_PARTIES}. '
            f"This scenario has {parties:,}."
        )


def place(parties: Sequence[Party], backend: Backend, isolation: Isolation) -> list[list[int]]:
    """Each host's parties. A host has one role, so the market is alone on its own."""
    if not backend.separate:
        return [list(range(len(parties)))]
    if isolation == "party":
        return [[number] for number in range(len(parties))]
    by_role = defaultdict(list)
    for number, party in enumerate(parties):
        by_role[party.role].append(number)
    count = backend.workers
    return [
        numbers[first::count] for numbers in by_role.values() for first in range(min(count, len(numbers)))
    ]


class Hosts:
    def __init__(self, backend: Backend, placement: list[list[int]], names: Sequence[str]) -> None:
        self._backend = backend
        self._placement = placement
        self._names = names
        self._host_of = {party: host for host, parties in enumerate(placement) for party in parties}
        self._workers = [backend.start(Host) for _ in placement]

    def close(self) -> None:
        for worker in self._workers:
            self._backend.stop(worker)

    def admit(self, terms: Terms, guests: Sequence[Guest]) -> None:
        """Each host is given its own parties and their secrets, and no others."""
        seated = [
            (host, (terms, [guests[n] for n in parties])) for host, parties in enumerate(self._placement)
        ]
        self._gather("admit", seated)

    def fork(self, lane: str, elapsed: float) -> None:
        self._gather("fork", [(host, (lane, elapsed)) for host in range(len(self._workers))])

    def outcomes(self) -> dict[str, object]:
        parts = self._gather("outcomes", [(host, ()) for host in range(len(self._workers))])
        merged = {name: outcome for part in parts for name, outcome in part.items()}
        return {name: merged[name] for name in self._names}

    def step(self, events: Sequence[Event], advance: Callable[[int], None]) -> list[list[Output]]:
        """What each event led to, in the events' order."""
        by_host = defaultdict(list)
        for position, event in enumerate(events):
            by_host[self._host_of[event.party]].append(position)
        batches = [
            (host, batch) for host, positions in by_host.items() for batch in _batches(positions, events)
        ]
        calls = [(host, ([events[position] for position in batch],)) for host, batch in batches]
        outputs: list[list[Output]] = [[] for _ in events]
        for index, results in self._each("step", calls):
            for position, result in zip(batches[index][1], results, strict=True):
                outputs[position] = result
            advance(len(results))
        return outputs

    def _gather(self, method: str, calls: Sequence[tuple[int, tuple[Any, ...]]]) -> list[Any]:
        return [result for _, result in self._each(method, calls)]

    def _each(self, method: str, calls: Sequence[tuple[int, tuple[Any, ...]]]) -> Iterator[tuple[int, Any]]:
        """Each call's position and result, as they finish."""
        backend = self._backend
        pending = {
            backend.call(self._workers[host], method, *arguments): index
            for index, (host, arguments) in enumerate(calls)
        }
        while pending:
            ticket = backend.next_done(list(pending))
            index = pending.pop(ticket)
            try:
                yield index, backend.result(ticket)
            except WorkerDiedError as error:
                raise WorkerDiedError(
                    f"The host of {self._describe(calls[index][0])} is gone. {error}"
                ) from error

    def _describe(self, host: int) -> str:
        first, *others = self._placement[host]
        return self._names[first] + (f" and {len(others):,} more" if others else "")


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

"""Keeps all hosts busy with the events that are ready, and rebuilds a host whose process dies.

The driver keeps every party as it was at the start. A new host gets those, and then the same events again.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from wareyard.errors import WorkerDiedError
from wareyard.progress import Progress
from wareyard.runtime import slots
from wareyard.runtime.archive import Archive
from wareyard.runtime.backend import Backend
from wareyard.runtime.calls import Posting, Refusing, Stepped, Waking, unpack_actions
from wareyard.runtime.crews import WorkerCrew, member
from wareyard.runtime.events import Arrival, Event
from wareyard.runtime.host import Briefing, Guest, Host, LaneResults
from wareyard.runtime.router import Sending
from wareyard.runtime.slots import Pending, Slot

_GUESTS_A_CALL = 256
_CALLS_A_WORKER = 6
# So many waiting events go to their host before the answers are routed. Fewer wait for those that follow.
_WORTH_SENDING_FIRST = 32
# A replacement may be placed on a node whose death Ray has not yet noticed, so one rebuild is not enough.
_REBUILDS_IN_A_ROW = 3
# With no more workers than this, the hosts and the driver keep every core busy.
_BUSY_WORKERS = 2
# More would only take memory, since no result depends on a crew's size.
_MOST_MEMBERS_IN_PROCESS = 4


class Hosts:
    """`placement` lists each host's parties. Each host is given its own guests' secrets, and no others."""

    def __init__(
        self,
        backend: Backend,
        placement: list[list[int]],
        briefing: Briefing,
        guests: Sequence[Guest],
        archive: Archive,
        progress: Progress,
    ) -> None:
        self._backend, self._briefing, self._guests = backend, briefing, guests
        self._archive, self._progress = archive, progress
        self._slots = [Slot(number, parties, None) for number, parties in enumerate(placement)]
        self._parts = itertools.count()
        self._out: defaultdict[int, deque[Pending]] = defaultdict(deque)  # by lane
        # Sets that keep their order: the hosts that have unanswered events, and those that have calls.
        self._needed: dict[Slot, None] = {}
        self._called: dict[Slot, None] = {}

    def close(self) -> None:
        for slot in self._slots:
            self._stop(slot)

    def start(self) -> None:
        """Start every host, and move its guests in."""
        for slot in self._slots:
            self._start(slot)
        for slot, _ in self._ask(self._slots, self._brief):
            slot.briefed = True
        for first in range(0, max(len(slot.parties) for slot in self._slots), _GUESTS_A_CALL):
            admit = partial(self._admit, first)
            for slot, _ in self._ask([each for each in self._slots if first < len(each.parties)], admit):
                slot.admitted.append(first)

    def restore(self, party: int, pages: int) -> None:
        for number in range(pages):
            for slot, _ in self._ask([self._slot_of(party)], partial(self._restore, party, number)):
                slot.pages.append((party, number))
            self._progress.advance()

    def fork(self, lane: int, elapsed: float) -> None:
        for slot, _ in self._ask(self._slots, lambda _: ("fork", lane, elapsed)):
            slot.forks[lane] = elapsed

    def finish(self, lane: int) -> LaneResults:
        """The parties' results, in the roster's order. None of the lane's events may be out."""
        outcomes, spending = LaneResults({}, {})
        for slot, results in self._ask(self._slots, lambda _: ("finish", lane)):
            slot.forks.pop(lane, None)
            outcomes |= results.outcomes
            spending |= results.spending
        names = [guest.home.name for guest in self._guests]
        return LaneResults(
            {name: outcomes[name] for name in names},
            {name: spending[name] for name in names if name in spending},
        )

    def give(self, lane: int, events: Iterable[Event]) -> bool:
        """Start on these events, after all earlier ones. False if none of the lane's is left to `take`."""
        out, hosts = self._out[lane], self._briefing.hosts
        for event in events:
            out.append(
                pending := Pending(lane, event, it.size if isinstance(it := event.what, Arrival) else 0)
            )
            slot = self._slots[hosts[event.party]]
            slot.waiting.append(pending)
            self._needed[slot] = None
        self._feed()
        return bool(out)

    def wait(self) -> None:
        """For one call. Others that have ended too are taken with it, so that the next calls are fewer."""
        self._feed()
        heads = {slot.tickets[0]: slot for slot in self._called}
        for slot in map(heads.__getitem__, self._backend.done(list(heads))):
            try:
                stepped = self._backend.result(slot.tickets.popleft())
            except WorkerDiedError as error:
                self._rebuild(slot, error)
            else:
                self._note(slot, stepped)
            if not slot.tickets:
                self._called.pop(slot, None)
            if not slot.sent and not slot.waiting:
                self._needed.pop(slot, None)
        self._feed(least=_WORTH_SENDING_FIRST)

    def take(self, lane: int) -> Iterator[list[Sending | Waking | Refusing]]:
        """What the lane's events led to, in the order of giving, as far as that is known."""
        out = self._out[lane]
        while out and (actions := out[0].actions) is not None:
            out.popleft()
            yield actions

    def _feed(self, least: int = 0) -> None:
        room = _CALLS_A_WORKER * self._backend.workers - sum(len(slot.tickets) for slot in self._called)
        for slot in self._needed:
            if room <= 0:
                return
            while len(slot.waiting) >= least and slot.wants_call:
                turns = self._archive.turns((each.lane, each.event) for each in slot.next_batch())
                slot.tickets.append(self._backend.call(slot.worker, "step", *turns, slots.BYTES_A_CALL))
                self._called[slot] = None
                room -= 1

    def _note(self, slot: Slot, stepped: Stepped) -> None:
        """It answers the host's oldest unanswered events."""
        spool, events = self._archive.spool, []
        bundles = spool.admit(stepped.bundles)
        for actions in unpack_actions(stepped.actions):
            pending = slot.sent.popleft()
            events.append((pending.lane, pending.event))
            slot.load -= pending.size
            pending.actions = []
            for action in actions:
                if isinstance(action, Posting):
                    held, action.envelope = spool.hold(action.envelope, bundles), b""
                    pending.actions.append(Sending(action, held))
                else:
                    pending.actions.append(action)
        self._archive.note(slot.number if self._backend.separate else None, events, stepped)
        slot.deaths = 0
        self._progress.advance(len(events))

    def _ask(
        self, asked: Sequence[Slot], call: Callable[[Slot], tuple[Any, ...]]
    ) -> Iterator[tuple[Slot, Any]]:
        """One call on each of these hosts, all at once."""
        tickets = deque(self._backend.call(slot.worker, *call(slot)) for slot in asked)
        for slot in asked:
            ticket = tickets.popleft()
            while True:
                try:
                    result = self._backend.result(ticket)
                    break
                except WorkerDiedError as error:
                    self._rebuild(slot, error)
                    ticket = self._backend.call(slot.worker, *call(slot))
            slot.deaths = 0
            yield slot, result

    def _start(self, slot: Slot) -> None:
        backend = self._backend
        slot.worker = backend.start(Host)
        for party in slot.parties:
            if (wanted := self._guests[party].home.crew_wanted()) is not None:
                wanted = wanted if backend.separate else wanted[:_MOST_MEMBERS_IN_PROCESS]
                makers = (partial(member, make, backend.remote, self._briefing.memo_bytes) for make in wanted)
                slot.crews[party] = list(map(backend.start, makers))

    def _stop(self, slot: Slot) -> None:
        for worker in filter(None, (slot.worker, *itertools.chain(*slot.crews.values()))):
            self._backend.stop(worker)
        slot.worker, slot.crews = None, {}

    def _rebuild(self, slot: Slot, death: WorkerDiedError) -> None:
        slot.take_back()
        self._called.pop(slot, None)
        self._archive.spool.distrust_bundles()
        first, *others = slot.parties
        guests = self._guests[first].home.name + (f" and {len(others):,} more" if others else "")
        while slot.deaths < _REBUILDS_IN_A_ROW:
            slot.deaths += 1
            self._progress.note(f"The host of {guests} died. Rebuilding it from the trace. {death}")
            self._stop(slot)
            self._start(slot)
            try:
                for call in self._history(slot):
                    self._backend.result(self._backend.call(slot.worker, *call))
                return
            except WorkerDiedError as error:
                death = error
        raise WorkerDiedError(
            f"The host of {guests} died {slot.deaths + 1} times in a row. {death}"
        ) from death

    def _history(self, slot: Slot) -> Iterator[tuple[Any, ...]]:
        """The calls that bring a new worker to where the host was."""
        if slot.briefed:
            yield self._brief(slot)
        for first in slot.admitted:
            yield self._admit(first, slot)
        for party, number in slot.pages:
            yield self._restore(party, number, slot)
        for lane, elapsed in {0: 0.0, **slot.forks}.items():
            if lane:
                yield "fork", lane, elapsed
            for turns in self._archive.past(slot.number, lane):
                yield "replay", *turns

    def _brief(self, _: Slot) -> tuple[Any, ...]:
        return "brief", self._briefing, next(self._parts)

    def _admit(self, first: int, slot: Slot) -> tuple[Any, ...]:
        guests = [self._guests[number] for number in slot.parties[first : first + _GUESTS_A_CALL]]
        remote, spare = self._backend.remote, self._backend.workers > _BUSY_WORKERS
        numbers = (guest.number for guest in guests if guest.number in slot.crews)
        crews = {number: WorkerCrew(remote, slot.crews[number], spare) for number in numbers}
        return "admit", self._backend.to_keep(guests), crews

    def _restore(self, party: int, page: int, _: Slot) -> tuple[Any, ...]:
        assert self._archive.store
        return "restore", party, self._archive.store.page(page)

    def _slot_of(self, party: int) -> Slot:
        return self._slots[self._briefing.hosts[party]]

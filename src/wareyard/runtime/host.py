"""A host runs some parties' state machines. What they do never depends on who shares their host.

It opens a call's small messages before their turns, and seals the answers after them, since one step for many
messages is quicker than each message's steps together.
"""

import traceback
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wareyard import cache
from wareyard.errors import RunError, WareyardError
from wareyard.protocol.budget import BudgetMeter, Budgets
from wareyard.protocol.crew import Crew, Expected, Lookahead, Objects, Shared
from wareyard.protocol.definition import Lane, Protocol
from wareyard.protocol.errors import Violation
from wareyard.protocol.messages.base import Message
from wareyard.protocol.party import Home, Party
from wareyard.protocol.port import Output, Port, Refusal, Setting
from wareyard.protocol.roster import Opening, Roster
from wareyard.protocol.wire.codec import Plain
from wareyard.protocol.wire.envelope import Envelope
from wareyard.protocol.wire.keys import Identity
from wareyard.runtime.calls import Stepped, Turn, unpack_turns
from wareyard.runtime.dispatch import Dispatch
from wareyard.runtime.events import Arrival, Begin, Notice, Wake
from wareyard.runtime.scratch import ScratchFile
from wareyard.runtime.vetting import vet

_SMALL = 2**10  # bytes of an envelope


class Briefing(NamedTuple):
    """What every host of a run is told. `speed` is in operations a virtual second.

    `hosts` gives each party's host, and `logs_work` says whether the driver keeps worklogs.
    """

    opening: Opening
    lanes: Sequence[Lane]
    seed: int
    budgets: Budgets
    speed: float
    memo_bytes: float
    hosts: Sequence[int]
    objects: Objects | None
    logs_work: bool


class Guest(NamedTuple):
    number: int
    home: Home
    secret: bytes


class LaneResults(NamedTuple):
    """By name. `spending` has the parties that have spent any privacy."""

    outcomes: dict[str, object]
    spending: dict[str, dict[str, float]]


@dataclass
class _Seat:
    home: Home
    party: Party
    port: Port
    protocol: Protocol


@dataclass(slots=True)
class _Due:
    turn: Turn
    seat: _Seat
    data: bytes
    vetted: Envelope | None
    plains: list[Plain] | None = None
    message: Message | None = None


class Host:
    def brief(self, briefing: Briefing, part: int) -> None:
        """`part` numbers its part of each lane's trace. No other host, alive or dead, has had that number."""
        cache.set_budget(briefing.memo_bytes)
        self._briefing = briefing
        self._backlog: deque[_Due] = deque()
        self._roster = Roster(briefing.opening)
        self._dispatch = Dispatch(self._roster, briefing.hosts, part, briefing.objects)
        self._seats: dict[int, dict[int, _Seat]] = {}  # by lane and party
        self._scratch = ScratchFile()
        self._setup = self._enter(0)

    def admit(self, guests: Sequence[Guest], crews: dict[int, Crew]) -> None:
        for number, home, secret in guests:
            home.move_in(self._scratch)
            if number in crews:
                home.employ(crews[number])
            meter = BudgetMeter(self._briefing.budgets, self._roster)
            self._seats[0][number] = self._seat(0, self._setup, number, home, Identity(secret), meter)

    def restore(self, party: int, page: object) -> None:
        seat = self._seats[0][party]
        with _blame(seat.home, seat.protocol):
            seat.home.restore(page)

    def fork(self, lane: int, elapsed: float) -> None:
        """Start a lane from where the set-up, which took `elapsed` seconds, left each home."""
        setting, protocol = self._enter(lane), self._briefing.lanes[lane].protocol
        for number, seat in self._seats[0].items():
            with _blame(seat.home, protocol):
                home = seat.home.fork(protocol.uses_setup)
            meter = seat.port.meter.fork(elapsed, protocol.uses_setup)
            self._seats[lane][number] = self._seat(lane, setting, number, home, seat.port.identity, meter)

    def step(self, turns: bytes, bundles: Sequence[Shared], enough: int) -> Stepped:
        """What each event led to, until `enough` bytes have been sent. The rest wait for the next call."""
        self._backlog.extend(self._prepare(turns, bundles))
        dispatch = self._dispatch
        while self._backlog and dispatch.size < enough:
            due = self._backlog.popleft()
            dispatch.add(due.turn.lane, due.turn.event.party, *self._happen(due))
        return dispatch.take()

    def replay(self, turns: bytes, bundles: Sequence[Shared]) -> None:
        """What the parties send was sent before, and is dropped."""
        for due in self._prepare(turns, bundles):
            self._happen(due)

    def finish(self, lane: int) -> LaneResults:
        """The set-up's parties stay, for later lanes to start from."""
        results = LaneResults({}, {})
        for seat in (self._seats.pop(lane) if lane else self._seats[0]).values():
            with _blame(seat.home, seat.protocol):
                results.outcomes[seat.home.name] = seat.protocol.result(seat.party)
                seat.home.end_lane()
            if spent := seat.home.spending():
                results.spending[seat.home.name] = dict(spent)
        self._dispatch.close_lane(lane)
        return results

    def _prepare(self, packed: bytes, bundles: Sequence[Shared]) -> list[_Due]:
        """Checks the signatures, and tells any home that looks ahead what is coming."""
        turns, fetched = unpack_turns(packed), [each.get() for each in bundles]
        envelopes = [
            it if isinstance(it := turn.envelope, bytes) else fetched[it.bundle][it.start : it.end].tobytes()
            for turn in turns
        ]
        dues = [
            _Due(turn, self._seats[turn.lane][turn.event.party], data, vetted)
            for turn, data, vetted in zip(turns, envelopes, vet(envelopes, self._roster), strict=True)
        ]
        _open_ahead(dues)
        return dues

    def _happen(self, due: _Due) -> tuple[list[Output], bytes]:
        """What the party put out, and its worklog."""
        seat, turn = due.seat, due.turn
        port = seat.port
        port.now = max(port.now, turn.event.time)
        if self._briefing.logs_work:
            port.worklog.begin(turn.worklog)
        try:
            _tell(seat.party, port, due)
        except (Exception, SystemExit) as error:
            raise _failure(seat.home, seat.protocol, error) from error
        return port.collect(), port.worklog.end()

    def _enter(self, lane: int) -> Setting:
        briefing = self._briefing
        name, protocol, stored = briefing.lanes[lane]
        self._seats[lane] = {}
        self._dispatch.open_lane(lane)
        return Setting(self._roster, name, protocol.table, stored, briefing.seed, briefing.speed)

    def _seat(
        self, lane: int, setting: Setting, number: int, home: Home, keys: Identity | None, meter: BudgetMeter
    ) -> _Seat:
        protocol = self._briefing.lanes[lane].protocol
        with _blame(home, protocol):
            party = protocol.party(home)
        return _Seat(home, party, Port(setting, number, meter, keys, home.lookahead), protocol)


def _open_ahead(dues: Sequence[_Due]) -> None:
    """A step is quicker for a whole batch in a row, since its code stays in the processor's caches.

    Whatever fails here is tried again, and refused, when its turn comes.
    """
    for due in dues:
        if (
            due.vetted
            and not _is_duplicate(due.turn)
            and (due.seat.home.lookahead or len(due.data) <= _SMALL)
        ):
            try:
                due.plains = due.seat.port.unseal(due.vetted)
            except Violation:
                continue
    expected = defaultdict[Lookahead, list[Expected]](list)
    for due in dues:
        if due.vetted and due.plains:
            port, lookahead = due.seat.port, due.seat.home.lookahead
            try:
                if lookahead:
                    message = port.preview(due.vetted, len(due.data), due.plains)
                    expected[lookahead].append(message)
                else:
                    due.message = port.read(due.vetted.header, due.plains)
            except (Exception, SystemExit):  # A message's own check may raise anything.
                due.plains = None
    for lookahead, messages in expected.items():
        lookahead.expect(messages)


def _is_duplicate(turn: Turn) -> bool:
    return isinstance(turn.event.what, Arrival) and turn.event.what.duplicate


def _tell(party: Party, port: Port, due: _Due) -> None:
    match what := due.turn.event.what:
        case Arrival():
            if due.plains and due.seat.home.lookahead:
                due.seat.home.lookahead.advance()
            try:
                got = port.accept(due.data, due.vetted, due.plains, due.message)
            except Violation as violation:
                # The link's own duplicates are in the trace already, and are nobody's fault.
                if not what.duplicate:
                    port.outbox.append(Refusal(port.now, what.message, violation.reason, str(violation)))
            else:
                party.receive(port, got)
        case Begin():
            party.begin(port)
        case Wake():
            party.wake(port, what.token)
        case Notice():
            party.lost(port, what.lost)


@contextmanager
def _blame(home: Home, protocol: Protocol) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise _failure(home, protocol, error) from error


def _failure(home: Home, protocol: Protocol, error: BaseException) -> RunError:
    """With the line in the protocol's own file, if it has one."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).name == protocol.file]
    place = (own or frames)[-1]
    where = f" ({Path(place.filename).name}, line {place.lineno})"
    if isinstance(error, WareyardError):
        return RunError(f"{home.name} failed: {error}{where if own else ''}")
    if protocol.file and not own:  # Such as a method with other arguments than its base's.
        where = f" ({protocol.file})"
    return RunError(f"{home.name} failed with {type(error).__name__}: {error}{where}")

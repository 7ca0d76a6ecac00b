"""A host runs some parties' state machines. What they do never depends on who shares their host."""

import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from wareyard import cache
from wareyard.errors import RunError, WareyardError
from wareyard.protocol.budget import BudgetMeter, Budgets
from wareyard.protocol.definition import Lane
from wareyard.protocol.errors import Violation
from wareyard.protocol.party import Home, Party
from wareyard.protocol.port import Handed, Kept, Outgoing, Output, Port, Refusal, Setting, Timer
from wareyard.protocol.roster import Opening, Roster
from wareyard.protocol.wire.envelope import Envelope
from wareyard.protocol.wire.keys import Identity
from wareyard.runtime.events import Arrival, Begin, Event, Notice, Wake, unpack
from wareyard.runtime.scratch import ScratchFile
from wareyard.runtime.vetting import vet

# An envelope comes back as a bare pair of its time and its bytes, which Ray carries several times faster.
Result: TypeAlias = tuple[float, bytes] | Timer | Refusal | Kept


class Briefing(NamedTuple):
    """What every host of a run is told. `speed` is in operations a virtual second."""

    opening: Opening
    lanes: Sequence[Lane]
    seed: int
    budgets: Budgets
    speed: float
    memo_bytes: float


class Guest(NamedTuple):
    number: int
    home: Home
    secret: bytes


@dataclass
class _Seat:
    home: Home
    party: Party
    port: Port


class Host:
    def brief(self, briefing: Briefing) -> None:
        cache.set_budget(briefing.memo_bytes)
        self._briefing = briefing
        self._backlog: deque[tuple[Event, bytes, Envelope | None]] = deque()
        self._roster = Roster(briefing.opening)
        self._seats: dict[int, _Seat] = {}
        self._setup = self._seats
        self._scratch = ScratchFile()
        self._enter(0)

    def admit(self, guests: Sequence[Guest]) -> None:
        for number, home, secret in guests:
            home.move_in(self._scratch)
            self._seat(number, home, Identity(secret), BudgetMeter(self._briefing.budgets, self._roster))

    def restore(self, party: int, page: object) -> None:
        home = self._seats[party].home
        with self._blame(home):
            home.restore(page)

    def fork(self, lane: int, elapsed: float) -> None:
        """Start a lane from where the set-up, which took `elapsed` seconds, left each home."""
        self._seats = {}
        self._enter(lane)
        with_setup = self._protocol.uses_setup
        for number, seat in self._setup.items():
            with self._blame(seat.home):
                home = seat.home.fork(with_setup)
            self._seat(number, home, seat.port.identity, seat.port.meter.fork(elapsed, with_setup))

    def step(self, events: bytes, envelopes: Sequence[bytes], enough: int) -> list[list[Result]]:
        """What each event led to, until `enough` bytes have been sent. The rest wait for the next call."""
        self._backlog.extend(zip(unpack(events), envelopes, vet(envelopes, self._roster), strict=True))
        results = []
        while self._backlog and enough > 0:
            outputs: list[Result] = []
            for output in self._happen(*self._backlog.popleft()):
                if isinstance(output, Outgoing):
                    enough -= len(output.data)
                    outputs.append((output.time, output.data))
                elif not isinstance(output, Handed):
                    outputs.append(output)
            results.append(outputs)
        return results

    def replay(self, events: bytes, envelopes: Sequence[bytes]) -> None:
        """What the parties send was sent before, and is dropped."""
        for event, data in zip(unpack(events), envelopes, strict=True):
            self._happen(event, data)

    def outcomes(self) -> dict[str, object]:
        outcomes = {}
        for seat in self._seats.values():
            with self._blame(seat.home):
                outcomes[seat.home.name] = self._protocol.result(seat.party)
        return outcomes

    def spending(self) -> dict[str, dict[str, float]]:
        return {
            seat.home.name: dict(spent) for seat in self._seats.values() if (spent := seat.home.spending())
        }

    def _happen(self, event: Event, data: bytes, vetted: Envelope | None = None) -> list[Output]:
        seat = self._seats[event.party]
        port = seat.port
        port.now = max(port.now, event.time)
        try:
            _dispatch(seat.party, port, event, data, vetted)
        except (Exception, SystemExit) as error:
            raise self._failure(seat.home, error) from error
        outputs, port.outbox = port.outbox, []
        return outputs

    def _enter(self, lane: int) -> None:
        briefing = self._briefing
        name, self._protocol, stored = briefing.lanes[lane]
        self._setting = Setting(
            self._roster, name, self._protocol.table, stored, briefing.seed, briefing.speed
        )

    def _seat(self, number: int, home: Home, identity: Identity | None, meter: BudgetMeter) -> None:
        with self._blame(home):
            party = self._protocol.party(home)
        self._seats[number] = _Seat(home, party, Port(self._setting, number, meter, identity))

    @contextmanager
    def _blame(self, home: Home) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise self._failure(home, error) from error

    def _failure(self, home: Home, error: BaseException) -> RunError:
        """With the line in the protocol's own file, if it has one."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).name == self._protocol.file]
        place = (own or frames)[-1]
        where = f" ({Path(place.filename).name}, line {place.lineno})"
        if isinstance(error, WareyardError):
            return RunError(f"{home.name} failed: {error}{where if own else ''}")
        if self._protocol.file and not own:  # Such as a method with other arguments than its base's.
            where = f" ({self._protocol.file})"
        return RunError(f"{home.name} failed with {type(error).__name__}: {error}{where}")


def _dispatch(party: Party, port: Port, event: Event, data: bytes, vetted: Envelope | None) -> None:
    match what := event.what:
        case Arrival():
            try:
                got = port.accept(data, vetted)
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

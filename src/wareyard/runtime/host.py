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
from wareyard.protocol.errors import Violation
from wareyard.protocol.party import Party
from wareyard.protocol.port import Endpoint, Kept, Outgoing, Output, Refusal, Timer
from wareyard.protocol.roster import SETUP, Opening, Roster
from wareyard.protocol.wire.envelope import Envelope
from wareyard.protocol.wire.keys import Identity
from wareyard.runtime.events import Arrival, Begin, Event, Notice, Wake, unpack
from wareyard.runtime.vetting import vet

# An envelope comes back as a bare pair of its time and its bytes, which Ray carries several times faster.
Result: TypeAlias = tuple[float, bytes] | Timer | Refusal | Kept


class Briefing(NamedTuple):
    """What every host of a run is told. `speed` is in operations a virtual second."""

    opening: Opening
    seed: int
    budgets: Budgets
    speed: float
    memo_bytes: float


class Guest(NamedTuple):
    number: int
    party: Party
    secret: bytes


@dataclass
class _Seat:
    party: Party
    endpoint: Endpoint


class Host:
    def brief(self, briefing: Briefing) -> None:
        cache.set_budget(briefing.memo_bytes)
        self._briefing = briefing
        self._backlog: deque[tuple[Event, bytes, Envelope | None]] = deque()
        self._roster = Roster(briefing.opening)
        self._seats: dict[int, _Seat] = {}
        self._setup = self._seats

    def admit(self, guests: Sequence[Guest]) -> None:
        for number, party, secret in guests:
            meter = BudgetMeter(self._briefing.budgets, self._roster)
            self._setup[number] = self._seat(number, party, Identity(secret), SETUP, meter)

    def restore(self, party: int, page: object) -> None:
        with _blame(self._seats[party].party):
            self._seats[party].party.restore(page)

    def fork(self, lane: str, elapsed: float) -> None:
        """Start a method's lane from where the set-up, which took `elapsed` seconds, left each party."""
        self._seats = {}
        for number, seat in self._setup.items():
            with _blame(seat.party):
                party = seat.party.fork(lane)
            meter = seat.endpoint.meter.fork(elapsed)
            self._seats[number] = self._seat(number, party, seat.endpoint.identity, lane, meter)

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
                else:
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
            with _blame(seat.party):
                outcomes[seat.party.name] = seat.party.outcome()
        return outcomes

    def _happen(self, event: Event, data: bytes, vetted: Envelope | None = None) -> list[Output]:
        seat = self._seats[event.party]
        endpoint = seat.endpoint
        endpoint.now = max(endpoint.now, event.time)
        try:
            _dispatch(seat.party, endpoint, event, data, vetted)
        except (Exception, SystemExit) as error:
            raise _failure(seat.party, error) from error
        outputs, endpoint.outbox = endpoint.outbox, []
        return outputs

    def _seat(self, number: int, party: Party, identity: Identity, lane: str, meter: BudgetMeter) -> _Seat:
        briefing = self._briefing
        return _Seat(
            party, Endpoint(identity, self._roster, number, lane, meter, briefing.seed, briefing.speed)
        )


def _dispatch(party: Party, endpoint: Endpoint, event: Event, data: bytes, vetted: Envelope | None) -> None:
    match what := event.what:
        case Arrival():
            try:
                got = endpoint.accept(data, vetted)
            except Violation as violation:
                # The link's own duplicates are in the trace already, and are nobody's fault.
                if not what.duplicate:
                    endpoint.outbox.append(
                        Refusal(endpoint.now, what.message, violation.reason, str(violation))
                    )
            else:
                party.receive(endpoint, got)
        case Begin():
            party.begin(endpoint)
        case Wake():
            party.wake(endpoint, what.token)
        case Notice():
            party.lost(endpoint, what.lost)


@contextmanager
def _blame(party: Party) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise _failure(party, error) from error


def _failure(party: Party, error: BaseException) -> RunError:
    if isinstance(error, WareyardError):
        return RunError(f"{party.name} failed: {error}")
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(place.filename).name}, line {place.lineno}"
    return RunError(f"{party.name} failed with {type(error).__name__}: {error} ({where})")

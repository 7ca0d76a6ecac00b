"""A host runs some parties' state machines. What they do never depends on who shares their host."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wareyard.errors import RunError, WareyardError
from wareyard.protocol.budget import Budgets, Meter
from wareyard.protocol.endpoint import Endpoint, Output, Refusal
from wareyard.protocol.errors import Violation
from wareyard.protocol.keys import Identity
from wareyard.protocol.party import Lost, Party
from wareyard.protocol.roster import SETUP, Opening, Roster
from wareyard.runtime.events import Arrival, Begin, Event, Wake


class Terms(NamedTuple):
    """What every host of a run is told. `speed` is in operations a virtual second."""

    opening: Opening
    seed: int
    budgets: Budgets
    speed: float


class Guest(NamedTuple):
    number: int
    party: Party
    secret: bytes


@dataclass
class _Seat:
    party: Party
    endpoint: Endpoint


class Host:
    def admit(self, terms: Terms, guests: Sequence[Guest]) -> None:
        self._terms = terms
        self._roster = Roster(terms.opening)
        self._setup = self._seats = {
            number: self._seat(number, party, Identity(secret), SETUP, Meter(terms.budgets, self._roster))
            for number, party, secret in guests
        }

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

    def step(self, events: Sequence[Event]) -> list[list[Output]]:
        """What each event led to."""
        outputs = []
        for event in events:
            seat = self._seats[event.party]
            seat.endpoint.now = max(seat.endpoint.now, event.time)
            with _blame(seat.party):
                _happen(seat.party, seat.endpoint, event)
            outputs.append(seat.endpoint.outbox)
            seat.endpoint.outbox = []
        return outputs

    def outcomes(self) -> dict[str, object]:
        outcomes = {}
        for seat in self._seats.values():
            with _blame(seat.party):
                outcomes[seat.party.name] = seat.party.outcome()
        return outcomes

    def _seat(self, number: int, party: Party, identity: Identity, lane: str, meter: Meter) -> _Seat:
        terms = self._terms
        return _Seat(party, Endpoint(identity, self._roster, number, lane, meter, terms.seed, terms.speed))


def _happen(party: Party, endpoint: Endpoint, event: Event) -> None:
    match what := event.what:
        case Begin():
            party.begin(endpoint)
        case Wake():
            party.wake(endpoint, what.token)
        case Lost():
            party.lost(endpoint, what)
        case Arrival():
            try:
                got = endpoint.accept(what.data)
            except Violation as violation:
                # The link's own duplicates are in the trace already, and are nobody's fault.
                if not what.duplicate:
                    endpoint.outbox.append(
                        Refusal(endpoint.now, what.message, violation.reason, str(violation))
                    )
            else:
                party.receive(endpoint, got)


@contextmanager
def _blame(party: Party) -> Iterator[None]:
    try:
        yield
    except WareyardError as error:
        raise RunError(f"{party.name} failed: {error}") from error
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        raise RunError(f"{party.name} failed with {type(error).__name__}: {error} ({where})") from error

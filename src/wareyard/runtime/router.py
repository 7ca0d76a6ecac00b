"""Carries envelopes between parties in virtual time, enforces the budgets, and records all that happens.

Each party's uploads take turns on its uplink, and its downloads on its downlink. A link keeps order: while a
lost message waits for its retry, later ones to the same party wait behind it.
"""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from wareyard.protocol import envelope
from wareyard.protocol.budget import Meter, Route, cost_of
from wareyard.protocol.endpoint import Outgoing, Output, Refusal, Timer
from wareyard.protocol.errors import Violation
from wareyard.protocol.party import Cause, Lost
from wareyard.protocol.recorder import Recorder
from wareyard.protocol.records import Abandoned, Transmitted
from wareyard.protocol.roster import Roster
from wareyard.protocol.rules import find_rule
from wareyard.protocol.schema import Rule
from wareyard.runtime.events import Arrival, Begin, Event, Happening, Wake
from wareyard.runtime.network import Network

# As an event's source, this puts a party's beginning ahead of whatever reaches it at the same instant.
_BEFORE_ALL = -1


@dataclass(eq=False, slots=True)
class _Flight:
    number: int
    data: bytes
    kind: str
    rule: Rule | None
    route: Route
    attempts: int = 0
    duplicate: bool = False


@dataclass(slots=True)
class _Link:
    """One direction between two parties. `clear` is when the last thing on it arrives."""

    transmissions: int = 0
    clear: float = 0.0
    retrying: _Flight | None = None
    waiting: list[_Flight] = field(default_factory=list)


@dataclass(slots=True)
class _Line:
    """One party's connection. `sending` says that a turn on the uplink is already scheduled."""

    queue: deque[_Flight] = field(default_factory=deque)
    sending: bool = False
    downlink_free: float = 0.0


class Router:
    """One lane. `window` hands out events that cannot affect each other; `collect` takes their outputs."""

    def __init__(self, lane: str, roster: Roster, network: Network, meter: Meter, recorder: Recorder) -> None:
        self.elapsed = 0.0
        self._now = 0.0
        self._lane = roster.lanes.index(lane)
        self._roster = roster
        self._network = network
        self._meter = meter
        self._recorder = recorder
        self._events: list[Event] = []
        self._jobs: list[tuple[float, int, int, Callable[[], None]]] = []
        self._orders: Counter[int] = Counter()
        self._links: defaultdict[tuple[int, int], _Link] = defaultdict(_Link)
        self._lines: defaultdict[int, _Line] = defaultdict(_Line)
        for party in range(len(roster.members)):
            self._tell(network.joins(party), _BEFORE_ALL, party, Begin())

    def window(self) -> list[Event]:
        """The next events, all within one link delay of the first. Empty when the lane is over."""
        # Parties act no earlier than the next event, so the network can safely catch up to it.
        while self._jobs and (not self._events or self._jobs[0][0] < self._events[0].time):
            self._now, _, _, job = heapq.heappop(self._jobs)
            job()
        if not self._events:
            return []
        events = [heapq.heappop(self._events)]
        horizon = events[0].time + self._network.latency
        while self._events and self._events[0].time < horizon:
            events.append(heapq.heappop(self._events))
        self.elapsed = events[-1].time
        return events

    def collect(self, party: int, outputs: Iterable[Output]) -> None:
        for output in outputs:
            match output:
                case Outgoing():
                    self._later(output.time, party, partial(self._post, party, output.data))
                case Refusal():
                    self._later(
                        output.time, party, partial(self._recorder.refused, self._lane, party, output)
                    )
                case Timer():
                    delay = max(self._network.latency, output.delay)
                    self._tell(output.time + delay, party, party, Wake(output.token))

    def _post(self, origin: int, data: bytes) -> None:
        try:
            sealed = envelope.parse(data, self._roster)
        except Violation as violation:
            self._recorder.refused(
                self._lane, origin, Refusal(self._now, None, violation.reason, str(violation))
            )
            return
        header, members = sealed.header, self._roster.members
        rule = find_rule(header.kind, members[origin].role, members[header.recipient].role)
        route = Route(origin, header.recipient, header.exchange, rule.phase if rule else None)
        number = self._recorder.sent(self._lane, origin, sealed, len(data))
        self._lines[origin].queue.append(_Flight(number, data, header.kind, rule, route))
        self._resume(origin)

    def _retry(self, flight: _Flight) -> None:
        self._lines[flight.route.sender].queue.appendleft(flight)
        self._resume(flight.route.sender)

    def _resume(self, sender: int) -> None:
        if not self._lines[sender].sending:
            self._take_turn(sender)

    def _take_turn(self, sender: int) -> None:
        line = self._lines[sender]
        line.sending = True
        while line.queue:
            flight = line.queue.popleft()
            link = self._links[sender, flight.route.recipient]
            if link.retrying not in (None, flight) and not flight.duplicate:
                link.waiting.append(flight)
            elif (done := self._transmit(flight, link)) is not None:
                self._later(done, sender, partial(self._take_turn, sender))
                return
        line.sending = False

    def _transmit(self, flight: _Flight, link: _Link) -> float | None:
        """When the uplink is free again, or None if a budget does not allow the attempt."""
        network, route, size = self._network, flight.route, len(flight.data)
        sender, recipient = route.sender, route.recipient
        luck = network.luck(sender, recipient, link.transmissions)
        uploaded = self._now + network.upload_seconds(sender, size)
        line = self._lines[recipient]
        downloaded = max(self._now + luck.delay, line.downlink_free) + network.download_seconds(
            recipient, size
        )
        arrival = max(uploaded + luck.delay, downloaded, link.clear)

        cost = cost_of(flight.rule, size, first=not flight.attempts, seconds=arrival - self._now)
        if not self._meter.room(route, self._now).covers(cost):
            self._abandon(flight, "budget")
            return None
        self._meter.charge(route, self._now, cost)
        arrives = not luck.lost and network.connects(sender, recipient, self._now, arrival)
        self._recorder.write(Transmitted(flight.number, self._now, arrival if arrives else None))
        timeout = uploaded + network.timeout(flight.attempts)
        flight.attempts += 1
        link.transmissions += 1

        if arrives:
            line.downlink_free, link.clear = downloaded, arrival
            self._tell(arrival, sender, recipient, Arrival(flight.number, flight.data, flight.duplicate))
        if flight.duplicate:
            return uploaded
        if arrives:
            self._release(flight)
            if luck.duplicated:
                self._later(timeout, sender, partial(self._retry, replace(flight, duplicate=True)))
        else:
            link.retrying = flight
            again = flight.attempts <= network.retries
            self._later(timeout, sender, partial(self._retry if again else self._give_up, flight))
        return uploaded

    def _give_up(self, flight: _Flight) -> None:
        self._abandon(flight, "link")
        self._resume(flight.route.sender)

    def _abandon(self, flight: _Flight, cause: Cause) -> None:
        if flight.duplicate:
            return
        sender, recipient, exchange, _ = flight.route
        self._recorder.write(Abandoned(flight.number, self._now, cause))
        link = self._links[sender, recipient]
        link.clear = max(link.clear, self._now + self._network.latency)
        notice = Lost(self._roster.name(sender), self._roster.name(recipient), exchange, flight.kind, cause)
        for party in (sender, recipient):
            self._tell(max(link.clear, self._network.joins(party)), sender, party, notice)
        self._release(flight)

    def _release(self, flight: _Flight) -> None:
        link = self._links[flight.route.sender, flight.route.recipient]
        self._lines[flight.route.sender].queue.extendleft(reversed(link.waiting))
        link.retrying, link.waiting = None, []

    def _tell(self, time: float, source: int, party: int, what: Happening) -> None:
        self._orders[source] += 1
        heapq.heappush(self._events, Event(time, source, self._orders[source], party, what))

    def _later(self, time: float, party: int, job: Callable[[], None]) -> None:
        self._orders[party] += 1
        heapq.heappush(self._jobs, (time, party, self._orders[party], job))

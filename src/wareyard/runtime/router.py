"""Carries envelopes between parties in virtual time, enforces the budgets, and records all that happens.

Each party's uploads take turns on its uplink, and its downloads on its downlink. A link keeps order: while a
lost message waits for its retry, later ones to the same party wait behind it.

Retries, ordering and time-outs belong to the link, so a protocol needs only one extra event, for a message
that was lost. Budgets are enforced here because only the router sees retries: parties plan with their own
count.
"""

import heapq
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from wareyard.protocol.budget import BudgetMeter, Route, cost_of
from wareyard.protocol.definition import Lane
from wareyard.protocol.port import Cause, Lost, Refusal
from wareyard.protocol.roster import Roster
from wareyard.protocol.rules import Rule
from wareyard.protocol.trace.lane_log import LaneLog
from wareyard.protocol.trace.records import Abandoned, Transmitted
from wareyard.runtime.calls import Posting, Refusing, Waking
from wareyard.runtime.events import Arrival, Begin, Event, Happening, Notice, Wake
from wareyard.runtime.network import LaneNetwork
from wareyard.runtime.spool import Held, Spool

# As an event's source, this puts a party's beginning ahead of whatever reaches it at the same instant.
_BEFORE_ALL = -1
_ORDERS_A_PHASE = 2**32


class Sending(NamedTuple):
    posting: Posting
    envelope: Held


class _Flight(msgspec.Struct, eq=False, gc=False):
    number: int
    size: int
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
    """One lane. `ready` hands out events as soon as nothing can affect them; `collect` takes their actions.

    So routing overlaps the hosts' work. Yet ties are broken as if time went by in windows of one link
    delay, each collected whole before the network moves, and so they never depend on how fast a host is.
    """

    def __init__(
        self,
        lane: Lane,
        roster: Roster,
        network: LaneNetwork,
        meter: BudgetMeter,
        log: LaneLog,
        spool: Spool,
    ) -> None:
        self._spool = spool
        self.elapsed = 0.0
        self._now = 0.0
        self._lane, self._table = log.lane, lane.protocol.table
        self._roster = roster
        self._network = network
        self._meter = meter
        self._log = log
        self._events: list[Event] = []
        self._jobs: list[tuple[float, int, int, Callable[[], None]]] = []
        self._out: deque[Event] = deque()
        self._horizon = -math.inf
        self._windows = itertools.count(1)
        self._party_orders = self._network_orders = self._orders = itertools.count()
        self._links: defaultdict[tuple[int, int], _Link] = defaultdict(_Link)
        self._lines: defaultdict[int, _Line] = defaultdict(_Line)
        for party in range(len(roster.members)):
            self._tell(network.joins(party), _BEFORE_ALL, party, Begin())

    def ready(self) -> list[Event]:
        """The next events that are within one link delay of the oldest that has not been collected."""
        events, out, ready = self._events, self._out, []
        if not out:
            while self._jobs and (not events or self._jobs[0][0] < events[0].time):
                self._now, _, _, job = heapq.heappop(self._jobs)
                job()
            if not events:
                return []
            ready.append(heapq.heappop(events))
        oldest = (out or ready)[0].time
        self._catch_up(oldest)
        horizon = oldest + self._network.latency
        while events and events[0].time < horizon:
            ready.append(heapq.heappop(events))
        out.extend(ready)
        return ready

    def collect(self, actions: Iterable[Sending | Waking | Refusing]) -> None:
        """What the oldest event that is out led to."""
        event = self._out.popleft()
        self._catch_up(event.time)
        if event.time >= self._horizon:
            self._horizon = event.time + self._network.latency
            first = 2 * next(self._windows) * _ORDERS_A_PHASE
            self._party_orders = itertools.count(first)
            self._network_orders = itertools.count(first + _ORDERS_A_PHASE)
        self.elapsed, party, self._orders = event.time, event.party, self._party_orders
        for action in actions:
            match action:
                case Sending():
                    self._later(action.posting.time, party, partial(self._post, party, *action))
                case Refusing():
                    refusal = Refusal(*astuple(action))
                    self._later(action.time, party, partial(self._log.refused, party, refusal))
                case Waking():
                    delay = max(self._network.latency, action.delay)
                    self._tell(action.time + delay, party, party, Wake(action.token))
        self._orders = self._network_orders

    def _catch_up(self, time: float) -> None:
        """Parties act no earlier than their next event, so the network can safely run up to it."""
        jobs = self._jobs
        while jobs and jobs[0][0] < time:
            self._now, _, _, job = heapq.heappop(jobs)
            job()

    def _post(self, origin: int, posting: Posting, held: Held) -> None:
        members = self._roster.members
        rule = self._table.find(posting.kind, members[origin].role, members[posting.recipient].role)
        route = Route(origin, posting.recipient, posting.exchange, rule.phase if rule else None)
        number = self._log.sent(posting.record, posting.tail)
        self._spool.register(self._lane, number, held)
        line = self._lines[origin]
        line.queue.append(_Flight(number, posting.size, posting.kind, rule, route))
        if not line.sending:
            self._take_turn(origin)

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
        network, route, size = self._network, flight.route, flight.size
        sender, recipient = route.sender, route.recipient
        luck = network.luck(sender, recipient, link.transmissions)
        uploaded = self._now + network.upload_seconds(sender, size)
        line = self._lines[recipient]
        downloaded = max(self._now + luck.delay, line.downlink_free) + network.download_seconds(
            recipient, size
        )
        arrival = max(uploaded + luck.delay, downloaded, link.clear)

        if self._meter.limited:
            cost = cost_of(flight.rule, size, first=not flight.attempts, seconds=arrival - self._now)
            if not self._meter.room(route, self._now).covers(cost):
                self._abandon(flight, "budget")
                return None
            self._meter.charge(route, self._now, cost)
        arrives = not luck.lost and network.connects(sender, recipient, self._now, arrival)
        self._log.write(Transmitted(flight.number, self._now, arrival if arrives else None))
        flight.attempts += 1
        link.transmissions += 1

        if arrives:
            line.downlink_free, link.clear = downloaded, arrival
            self._tell(arrival, sender, recipient, Arrival(flight.number, size, flight.duplicate))
        if flight.duplicate:
            return uploaded
        if arrives:
            if link.retrying:
                self._release(flight)
            if not luck.duplicated:
                return uploaded
            job = partial(self._retry, replace(flight, duplicate=True))
        else:
            link.retrying = flight
            job = partial(self._retry if flight.attempts <= network.retries else self._give_up, flight)
        self._later(uploaded + network.timeout(flight.attempts - 1), sender, job)
        return uploaded

    def _give_up(self, flight: _Flight) -> None:
        self._abandon(flight, "link")
        self._resume(flight.route.sender)

    def _abandon(self, flight: _Flight, cause: Cause) -> None:
        if flight.duplicate:
            return
        sender, recipient, exchange, _ = flight.route
        self._spool.forget(self._lane, flight.number)
        self._log.write(Abandoned(flight.number, self._now, cause))
        link = self._links[sender, recipient]
        link.clear = max(link.clear, self._now + self._network.latency)
        notice = Lost(self._roster.name(sender), self._roster.name(recipient), exchange, flight.kind, cause)
        for party in (sender, recipient):
            self._tell(max(link.clear, self._network.joins(party)), sender, party, Notice(notice))
        self._release(flight)

    def _release(self, flight: _Flight) -> None:
        link = self._links[flight.route.sender, flight.route.recipient]
        self._lines[flight.route.sender].queue.extendleft(reversed(link.waiting))
        link.retrying, link.waiting = None, []

    def _tell(self, time: float, source: int, party: int, what: Happening) -> None:
        heapq.heappush(self._events, Event(time, source, next(self._orders), party, what))

    def _later(self, time: float, party: int, job: Callable[[], None]) -> None:
        heapq.heappush(self._jobs, (time, party, next(self._orders), job))

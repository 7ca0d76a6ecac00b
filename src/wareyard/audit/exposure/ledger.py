"""The exposure ledger: for each owner and observer, the messages, bytes and distinct rows seen."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wareyard.audit.exposure.disclosures import Carried, Disclosure
from wareyard.audit.findings.finding import Payload, cite
from wareyard.audit.truth import Truth
from wareyard.protocol.trace.reader import Entry, Trace

COLUMNS = ("lane", "owner", "observer", "messages", "bytes", "rows", "near_copies")


@dataclass(slots=True)
class _Tally:
    messages: int = 0
    bytes: int = 0
    carriers: set[Disclosure] = field(default_factory=set)


class _Route(NamedTuple):
    lane: str
    owner: str
    sender: str
    payload: Payload
    exposed: bool


class Ledger:
    """A row is (owner, position). Without `truth`, only the rows of triples can be counted."""

    def __init__(self, trace: Trace, truth: Truth | None) -> None:
        self._roster, self._builds_on, self._truth = trace.roster, trace.builds_on, truth
        self._accounts: defaultdict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
        self._routes: defaultdict[_Route, list[tuple[int, str, Disclosure]]] = defaultdict(list)

    def add(self, entry: Entry, carried: Sequence[Carried]) -> None:
        """What the market relays is booked to its developer, and the rest of a message to its sender."""
        sizes = defaultdict(int, {entry.sender: entry.size})
        for each, size in carried:
            sizes[entry.sender] -= size
            sizes[each.owner] += size
            for copy in each.copies:
                sizes[copy.owner] += 0
                self._accounts[entry.lane, copy.owner, entry.recipient].carriers.add(each)
                if copy.owner != entry.recipient:
                    route = _Route(entry.lane, copy.owner, entry.sender, each.payload, copy.exposed)
                    self._routes[route].append((entry.number, entry.recipient, each))
        for owner, size in sizes.items():
            account = self._accounts[entry.lane, owner, entry.recipient]
            account.messages += 1
            account.bytes += size

    def rows(self, lane: str, exposed: bool, payload: str | None = None) -> set[tuple[str, int]]:
        """The distinct rows that left their owner in the set-up or this lane, or else their near copies."""
        lanes = self._builds_on(lane)
        found = {
            (route.owner, row)
            for route, uses in self._routes.items()
            if route.lane in lanes and route.exposed == exposed and payload in (None, route.payload)
            for row in _rows({each for *_, each in uses}, route.owner, exposed)
        }
        return found if exposed else found - self.rows(lane, True)

    def accounts(self) -> Iterator[tuple[str, str, str, int, int, int | None, int | None]]:
        """A line of `COLUMNS` for each pair of parties."""
        for (lane, owner, observer), account in self._accounts.items():
            if owner != observer:
                yield (
                    lane,
                    owner,
                    observer,
                    account.messages,
                    account.bytes,
                    *self._count({owner: account.carriers}),
                )

    def by_role(self) -> list[dict[str, Any]]:
        """The same for whole roles. A row that several observers saw counts once."""
        totals: defaultdict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
        carriers: defaultdict[tuple[str, str, str], dict[str, set[Disclosure]]] = defaultdict(dict)
        for (lane, owner, observer), account in self._accounts.items():
            if owner != observer:
                key = lane, self._roster.role(owner), self._roster.role(observer)
                totals[key].messages += account.messages
                totals[key].bytes += account.bytes
                carriers[key].setdefault(owner, set()).update(account.carriers)
        return [
            dict(zip(COLUMNS, (*key, total.messages, total.bytes, *self._count(carriers[key])), strict=True))
            for key, total in totals.items()
        ]

    def routes(self) -> list[dict[str, Any]]:
        """How each copied row travelled. `rows` are row numbers in the whole data."""
        described = []
        for route, uses in self._routes.items():
            assert self._truth is not None
            positions = _rows({each for *_, each in uses}, route.owner, route.exposed)
            evidence, messages = cite([number for number, *_ in uses])
            described.append(
                route._asdict()
                | {
                    "passed_on": route.sender != route.owner,
                    "observers": sorted({observer for _, observer, _ in uses}),
                    "rows": sorted(self._truth.rows[route.owner].ids[sorted(positions)].tolist()),
                    "evidence": evidence,
                    "messages": messages,
                }
            )
        return described

    def _count(self, carriers: dict[str, set[Disclosure]]) -> tuple[int | None, int | None]:
        if self._truth is None:
            return None, None
        exposed = {owner: _rows(each, owner, True) for owner, each in carriers.items()}
        near = sum(len(_rows(each, owner, False) - exposed[owner]) for owner, each in carriers.items())
        return sum(map(len, exposed.values())), near


def _rows(carriers: Collection[Disclosure], owner: str, exposed: bool) -> set[int]:
    return {
        row
        for each in carriers
        for copy in each.copies
        if copy.owner == owner and copy.exposed == exposed
        for row in copy.rows.tolist()
    }

"""Communication budgets, and the meter that says whether one more message fits."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec

from wareyard.base import Settings
from wareyard.protocol.roster import Roster
from wareyard.protocol.rules import Rule

_Count = Annotated[int, msgspec.Meta(ge=0)]
# No run comes near this, and sums of floats still count exactly below it. A larger limit is no limit.
_UNREACHABLE = 2**53


class Limits(Settings, frozen=True):
    bytes: _Count | None = None
    messages: _Count | None = None
    rounds: _Count | None = None
    examples: _Count | None = None
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None = None


class Budgets(Settings, frozen=True):
    """The `[budget]` table. A party pays for what it sends, and for what a server sends to it."""

    query: Limits = Limits()
    party: Limits = Limits()
    run: Limits = Limits()
    delivery: Limits = Limits()


class Room(NamedTuple):
    """What is left, or what something costs. Without a limit, it is infinite."""

    bytes: float = math.inf
    messages: float = math.inf
    rounds: float = math.inf
    examples: float = math.inf
    seconds: float = math.inf

    def covers(self, cost: "Room") -> bool:
        return all(spent <= left for spent, left in zip(cost, self, strict=True))

    def less(self, cost: "Room") -> "Room":
        return Room(*(left - spent for left, spent in zip(self, cost, strict=True)))


_BOUNDLESS = Room()


def cost_of(rule: Rule | None, size: int, first: bool = True, seconds: float = 0.0) -> Room:
    """One transmission. A retry costs its bytes again, but is no new round or example."""
    fresh = rule if first else None
    return Room(size, 1, bool(fresh and fresh.opens_round), bool(fresh and fresh.carries_row), seconds)


class Route(NamedTuple):
    """All that decides which budgets a message counts against."""

    sender: int
    recipient: int
    exchange: int
    phase: str | None


@dataclass
class _Account:
    """`left.seconds` is a deadline on the lane's clock."""

    left: Room


class BudgetMeter:
    def __init__(self, budgets: Budgets, roster: Roster) -> None:
        self._budgets = budgets
        self._roster = roster
        self._accounts: dict[tuple[str, int, int], _Account] = {}
        self._elapsed = 0.0
        self.limited = budgets != Budgets()

    def fork(self, elapsed: float, with_setup: bool) -> "BudgetMeter":
        """A lane's own copy of what the set-up left, which took `elapsed` seconds."""
        if not with_setup:
            return BudgetMeter(self._budgets, self._roster)
        forked = copy.copy(self)
        forked._elapsed = elapsed
        forked._accounts = {
            key: _Account(account.left._replace(seconds=account.left.seconds - elapsed))
            for key, account in self._accounts.items()
        }
        return forked

    def room(self, route: Route, now: float) -> Room:
        if not self.limited:
            return _BOUNDLESS
        lefts = [account.left for account in self._charged(route, now, keep=False)]
        least = Room(*map(min, zip(Room(), *lefts, strict=True)))
        return least._replace(seconds=least.seconds - now)

    def charge(self, route: Route, now: float, cost: Room) -> None:
        for account in self._charged(route, now, keep=True):
            account.left = account.left.less(cost._replace(seconds=0.0))

    def _charged(self, route: Route, now: float, keep: bool) -> Iterator[_Account]:
        if not self.limited:
            return
        payer = route.recipient if route.sender in self._roster.servers else route.sender
        if route.phase == "delivery":
            opened = {("delivery", payer, route.exchange): _allowance(self._budgets.delivery, now)}
        else:
            opened = {
                ("party", payer, 0): _allowance(self._budgets.party, -self._elapsed),
                ("run", payer, 0): self._share_of_run(payer),
            }
        if route.phase == "search":
            opened["query", payer, route.exchange] = _allowance(self._budgets.query, now)
        find = self._accounts.setdefault if keep else self._accounts.get
        for key, allowance in opened.items():
            yield find(key, _Account(allowance))

    def _share_of_run(self, payer: int) -> Room:
        """Divided beforehand, so that no party's answer depends on how fast another one spends."""
        servers = self._roster.servers
        payers, rank = len(self._roster.members) - len(servers), payer - sum(each < payer for each in servers)
        *counts, deadline = _allowance(self._budgets.run, -self._elapsed)
        shares = (n if math.isinf(n) else n // payers + (rank < n % payers) for n in counts)
        return Room._make([*shares, deadline])


def reachable(limit: float | None) -> float:
    return math.inf if limit is None or limit >= _UNREACHABLE else limit


def _allowance(limits: Limits, start: float) -> Room:
    given = msgspec.structs.astuple(limits)
    *counts, seconds = map(reachable, given)
    return Room._make([*counts, start + seconds])

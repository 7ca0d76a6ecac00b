"""A protocol is a definition: its roles, its rules, a class for each role, and how a result is read."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

from wareyard.errors import InputError, suggest
from wareyard.protocol.limits import MAX_SERVERS
from wareyard.protocol.messages.base import hyphenated
from wareyard.protocol.messages.schema import describe
from wareyard.protocol.party import Home, Party
from wareyard.protocol.roster import HOLDERS
from wareyard.protocol.rules import IDLE, Rule, RuleTable, check_name


def _refuse_near_miss(what: str, name: str, special: Sequence[str]) -> None:
    """Any name is allowed, so a slip would silently lose the meaning of the one that was meant."""
    if name not in special and (meant := get_close_matches(name, special, 1, 0.88)):
        raise InputError(f"The {what} {name!r} is too like {meant[0]!r}. Use that, or a name of its own.")


def _check_roles(protocol: "type[Protocol]") -> None:
    if not isinstance(protocol.roles, Mapping) or not isinstance(protocol.counts, Mapping):
        raise InputError('`roles` and `counts` are dicts, as in roles = {"user": MyUser}.')
    for role, party in protocol.roles.items():
        check_name(role)
        _refuse_near_miss("role", role, (*HOLDERS, "market"))
        if not (isinstance(party, type) and issubclass(party, Party)):
            raise InputError(f"The role {role!r} needs a class that extends Party, and not {party!r}.")
    for role, count in protocol.counts.items():
        if role in HOLDERS or role not in protocol.roles:
            raise InputError(
                f"`counts` is for roles of the protocol that hold no rows, and {role!r} is none."
            )
        if not isinstance(count, int) or not 1 <= count <= MAX_SERVERS:
            raise InputError(f"The count of {role!r} must be from 1 to {MAX_SERVERS:,}, not {count!r}.")


def _check_rules(protocol: "type[Protocol]") -> None:
    if not isinstance(protocol.rules, Sequence):
        raise InputError("`rules` must be a list of Rule objects.")
    rules = RuleTable(protocol.rules).rules.values()
    reached = {IDLE, *(rule.after for rule in rules)}
    for rule in rules:
        name, sources = rule.message.__name__, [each.source for each in describe(rule.message).descendants()]
        _refuse_near_miss("phase", rule.phase, ("search", "delivery"))
        for role in (rule.sender, rule.recipient):
            if role not in protocol.roles:
                raise InputError(
                    f"The rule for {name} names the role {role!r}, which is not in `roles`. "
                    + suggest(role, protocol.roles)
                )
        if strange := [role for role in sources if role is not None and role not in HOLDERS]:
            raise InputError(
                f"{name} derives from {strange[0]!r}, which holds no rows. Name one of {HOLDERS}."
            )
        if not reached.intersection(rule.before):
            raise InputError(f"{name} can never be sent: no rule leads to any of the states {rule.before}.")


class Protocol:
    """The base of every protocol, built in or not. A faulty definition is refused when its class is made.

    `roles` gives each role its class of party, and `counts` says how many play a role that holds no rows.
    `name` is the class's own, hyphenated, unless it is set. Without `uses_setup`, the lane owes nothing to
    the set-up: its market starts empty, and its budgets whole.
    """

    name: str
    roles: Mapping[str, type[Party]] = {}
    rules: Sequence[Rule] = ()
    counts: Mapping[str, int] = {}
    uses_setup = True
    params: Mapping[str, Any] = {}
    file = ""  # the user's, if it comes from one: an error is reported with its line there

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = hyphenated(cls.__name__)
        _check_roles(cls)
        _check_rules(cls)

    @cached_property
    def table(self) -> RuleTable:
        return RuleTable(self.rules)

    def party(self, home: Home) -> Party:
        """Who plays for this home. One whose role has no part in the protocol does nothing."""
        return self.roles.get(home.role, Party)(home, self.params)

    def result(self, party: Any) -> Any:
        """What a party has at the end of the lane. Only the scorer is told."""
        return party.outcome()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "table"}


class Variant(Protocol):
    """Another protocol with one thing changed. Variants combine, since each can be the base of the next."""

    def __init__(self, base: Protocol, *rules: Rule) -> None:
        self.base = base
        self.name, self.roles, self.counts, self.file = base.name, base.roles, base.counts, base.file
        self.rules, self.uses_setup = (*base.rules, *rules), base.uses_setup

    def party(self, home: Home) -> Party:
        return self.base.party(home)

    def result(self, party: Any) -> Any:
        return self.base.result(party)


class Lane(NamedTuple):
    """One protocol's turn in a run. Its name selects nothing. Only in a `stored` lane does `keep` act."""

    name: str
    protocol: Protocol
    stored: bool = False

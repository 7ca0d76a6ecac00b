"""A protocol's rule table: who may send which message, to whom, and when."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from wareyard.errors import InputError
from wareyard.protocol.errors import Violation, require
from wareyard.protocol.messages.base import NAME_PATTERN, Message, Record
from wareyard.protocol.messages.schema import Field, checker, describe, triples

IDLE = "idle"


@dataclass(frozen=True)
class Rule:
    """In the state `before`, or one of several, `sender` may send `message` to `recipient`.

    That leads to the state `after`. A state belongs to one exchange between two parties, and starts as
    "idle". A sender moves on when it sends, so a rule that may follow a lost message must allow the states on
    both sides of that. The phases "search" and "delivery" have budgets of their own, and any other counts
    only against the party's and the run's. With `opens_round`, the message counts as a round.
    """

    message: type[Message]
    sender: str
    recipient: str
    before: str | Sequence[str] = IDLE
    after: str = IDLE
    phase: str = "search"
    opens_round: bool = False
    carries_row: bool = field(init=False)
    check_sizes: Callable[[Any], None] | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.message, type) and issubclass(self.message, Message)):
            raise InputError(f"A rule begins with a class that extends Message, and not {self.message!r}.")
        schema, before = (
            describe(self.message),
            (self.before,) if isinstance(self.before, str) else self.before,
        )
        for name in (self.message.kind, self.sender, self.recipient, *before, self.after, self.phase):
            check_name(name)
        vars(self).update(
            before=tuple(before), carries_row=bool(triples(schema)), check_sizes=checker(schema)
        )


def check_name(name: object) -> None:
    if not isinstance(name, str) or not re.match(NAME_PATTERN, name):
        raise InputError(f"{name!r} cannot be a name in a protocol. Use up to 24 of a-z, 0-9 and the hyphen.")


class StoredRule(Record, frozen=True):
    kind: str
    sender: str
    recipient: str
    before: tuple[str, ...]
    after: str
    phase: str
    opens_round: bool


class Definition(Record, frozen=True):
    """A protocol as a trace holds it. `built_in` lists the kinds whose classes are this package's own."""

    messages: tuple[Field, ...]
    built_in: tuple[str, ...]
    rules: tuple[StoredRule, ...]
    uses_setup: bool


class RuleTable:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self.messages: dict[str, type[Message]] = {}
        self.rules: dict[tuple[str, str, str], Rule] = {}
        for rule in rules:
            if not isinstance(rule, Rule):
                raise InputError(f"`rules` must list Rule objects, and not {rule!r}.")
            kind = rule.message.kind
            if self.messages.setdefault(kind, rule.message) is not rule.message:
                raise InputError(f"Two classes of message are of the kind {kind!r}. Rename one.")
            if self.rules.setdefault((kind, rule.sender, rule.recipient), rule) is not rule:
                raise InputError(
                    f"Two rules let a {rule.sender} send {kind!r} to a {rule.recipient}. "
                    "Make them one, with several states in `before`."
                )

    def find(self, kind: str, sender: str, recipient: str) -> Rule | None:
        """`sender` and `recipient` are roles."""
        return self.rules.get((kind, sender, recipient))

    def require(self, kind: str, sender: str, recipient: str) -> Rule:
        rule = self.rules.get((kind, sender, recipient))
        if rule is None:
            require(kind in self.messages, f"no rule lists a message of kind {kind!r}")
            raise Violation("role", f"a {sender} may not send {kind!r} to a {recipient}")
        return rule

    def definition(self, uses_setup: bool) -> Definition:
        ours = Message.__module__.rpartition(".")[0]
        return Definition(
            tuple(map(describe, self.messages.values())),
            tuple(kind for kind, message in self.messages.items() if message.__module__.startswith(ours)),
            tuple(
                StoredRule(*route, tuple(rule.before), rule.after, rule.phase, bool(rule.opens_round))
                for route, rule in self.rules.items()
            ),
            bool(uses_setup),
        )


class ExchangeStates:
    """The state of every exchange that one observer knows of."""

    def __init__(self) -> None:
        self._states: dict[tuple[int, int, int], str] = {}

    def check(self, rule: Rule, sender: int, recipient: int, exchange: int) -> None:
        state = self._states.get(_key(sender, recipient, exchange), IDLE)
        if state not in rule.before:
            raise Violation("state", f"{rule.message.kind!r} may not be sent in the state {state!r}")

    def advance(self, rule: Rule, sender: int, recipient: int, exchange: int) -> None:
        self._states[_key(sender, recipient, exchange)] = rule.after


def _key(sender: int, recipient: int, exchange: int) -> tuple[int, int, int]:
    return (sender, recipient, exchange) if sender < recipient else (recipient, sender, exchange)

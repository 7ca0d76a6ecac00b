"""The closed set of messages, and the one table of who may send which, to whom, and when."""

from wareyard.protocol.errors import Violation, require
from wareyard.protocol.messages import elsi as market_messages
from wareyard.protocol.messages import hmr as peer_messages
from wareyard.protocol.messages.base import IDLE, Message, Role, Rule

RULES: tuple[Rule, ...] = (*market_messages.RULES, *peer_messages.RULES)
KINDS: dict[str, type[Message]] = {rule.message.kind: rule.message for rule in RULES}

_BY_ROUTE = {(rule.message.kind, rule.sender, rule.recipient): rule for rule in RULES}


def find_rule(kind: str, sender: Role, recipient: Role) -> Rule | None:
    return _BY_ROUTE.get((kind, sender, recipient))


def rule_for(kind: str, sender: Role, recipient: Role) -> Rule:
    rule = find_rule(kind, sender, recipient)
    if rule is None:
        require(kind in KINDS, f"there is no message of kind {kind!r}")
        raise Violation("role", f"a {sender} may not send {kind!r} to a {recipient}")
    return rule


class Exchanges:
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

"""How a message or a trace can be wrong."""

from typing import Literal, TypeAlias

from wareyard.errors import WareyardError

Reason: TypeAlias = Literal[
    "address", "signature", "replay", "role", "state", "seal", "schema", "limit", "model"
]


class Violation(WareyardError):
    """A message breaks the protocol. It is refused and recorded, and the run goes on."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class TraceError(WareyardError):
    """A trace is damaged or incomplete, or the keys do not open it."""


def require(condition: object, detail: str, reason: Reason = "schema") -> None:
    if not condition:
        raise Violation(reason, detail)

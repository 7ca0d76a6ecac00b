"""Processes that work for one participant, inside its boundary. Their traffic is no party's bytes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from wareyard.protocol.budget import Room
from wareyard.protocol.messages.base import Message


class Shared(Protocol):
    """A value that any process of the run can fetch. It lasts while any of them holds this handle."""

    def get(self) -> Any:
        """Its arrays may be read-only."""


class Objects(Protocol):
    def share(self, value: object) -> Shared:
        """The value must not change afterwards."""


class Crew(Objects, Protocol):
    """The runtime provides it. If a member dies, the participant's host and its whole crew are rebuilt."""

    @property
    def size(self) -> int: ...

    @property
    def spare_workers(self) -> bool:
        """Whether tasks would run on cores that the run's hosts leave idle."""

    def call(self, member: int, method: str, *arguments: object) -> object:
        """A ticket. A member runs its calls one at a time, in order."""

    def task(self, function: Callable[..., object], *arguments: object) -> object:
        """A ticket. The function is pure, and may run anywhere."""

    def result(self, ticket: object) -> Any: ...


class Expected(NamedTuple):
    """A message that is about to arrive. It is signed and well formed, but it may yet be refused.

    Its parts are not checked. `room` is what the budgets will leave for an answer, if nothing comes between.
    """

    sender: str
    exchange: int
    message: Message
    room: Room


class Lookahead(Protocol):
    """Lets a crew start on messages before their turn. Nothing that a party does may depend on that."""

    def expect(self, messages: Sequence[Expected]) -> None:
        """They follow any that were expected earlier."""

    def advance(self) -> None:
        """The turn of the first that is expected has come."""

    def has_checked(self, model_part: bytes) -> bool:
        """Whether the crew has found the model part with this digest valid."""

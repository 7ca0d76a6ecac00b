"""A party is a state machine without I/O. It plays one lane for a home, which has what it owns."""

import copy
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from wareyard.base import Floats
from wareyard.models.foreign import as_model
from wareyard.protocol.crew import Crew, Lookahead, Objects
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.port import Lost, Port, Received


class Stowed(typing.Protocol):
    """Bytes that lie elsewhere. They may go once nothing holds this."""

    def read(self) -> bytes: ...


class Scratch(typing.Protocol):
    """Room for bytes that need not fit in memory. The runtime provides it."""

    def stow(self, data: bytes) -> Stowed: ...

    def tidy(self) -> None:
        """Give back the room of what has been let go, if that is worth the work."""


class Home:
    """All that a participant has before a lane begins. The set-up may change it; each lane gets a fork."""

    lookahead: Lookahead | None = None

    def __init__(self, name: str, role: str, terms: Terms) -> None:
        self.name, self.role, self.terms = name, role, terms

    def export(self, estimator: Any, X: Floats) -> ModelPart:
        """A fitted estimator or ONNX bytes, ready to send. It is checked on the rows `X`."""
        classes = range(self.terms.classes) if self.terms.classes else None
        return ModelPart.pack(as_model(estimator, X, classes), self.terms.compress)

    def move_in(self, scratch: Scratch) -> None:
        """Called on its host, before anything else."""

    def crew_wanted(self) -> Sequence[Callable[[Objects], object]] | None:
        """What each member of its crew is to hold. A crew of none still runs tasks."""
        return None

    def employ(self, crew: Crew) -> None:
        """Called after `move_in`, if it wants a crew."""

    def restore(self, page: Any) -> None:
        """Take in a page of an earlier store. All pages come before the set-up begins."""

    def end_lane(self) -> None:
        """Its party's result has been read."""

    def spending(self) -> Mapping[str, float]:
        """The privacy that it has spent so far: μ², by what it was spent on."""
        return {}

    def fork(self, with_setup: bool) -> Self:
        """A copy that shares nothing that changes. `with_setup`: does it keep what others sent it?"""
        return copy.copy(self)


class Party:
    """An event comes in, and messages and timers go out through the port. Each lane makes new parties."""

    cut_short: str | None = None  # A user's party may say here why its result is not the full one.

    def __init__(self, home: Any, params: Mapping[str, Any]) -> None:
        self.home, self.params = home, params
        self.name: str = home.name

    def begin(self, port: Port) -> None:
        """The lane has begun. Heavy work such as training belongs here, where it runs on the party's host."""

    def receive(self, port: Port, got: Received) -> None:
        """A message has passed every check."""

    def wake(self, port: Port, token: int) -> None:
        """A timer has run out."""

    def lost(self, port: Port, notice: Lost) -> None:
        """A message to or from this party will never arrive."""

    def outcome(self) -> object:
        """What `Protocol.result` reads, unless it is overridden."""
        return None

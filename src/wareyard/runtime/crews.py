"""A participant's crew, as its host reaches it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wareyard import cache
from wareyard.protocol.crew import Objects, Shared
from wareyard.runtime.backend import Remote


@dataclass(frozen=True)
class WorkerCrew:
    """Implements `Crew`. The driver has started the `members`, and stops them."""

    remote: Remote
    members: Sequence[Any]
    spare_workers: bool

    @property
    def size(self) -> int:
        return len(self.members)

    def call(self, member: int, method: str, *arguments: object) -> object:
        return self.remote.call(self.members[member], method, *arguments)

    def task(self, function: Callable[..., object], *arguments: object) -> object:
        return self.remote.task(function, *arguments)

    def result(self, ticket: object) -> Any:
        return self.remote.result(ticket)

    def share(self, value: object) -> Shared:
        return self.remote.share(value)


def member(make: Callable[[Objects], object], objects: Objects, memo_bytes: float) -> object:
    """What a member's worker holds."""
    cache.set_budget(memo_bytes)
    return make(objects)

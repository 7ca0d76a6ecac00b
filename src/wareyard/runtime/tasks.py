"""Pure functions, run side by side where the backend allows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wareyard.progress import SILENT, Progress
from wareyard.runtime.backend import Backend, LocalBackend

T = TypeVar("T")


@dataclass(frozen=True)
class Tasks:
    backend: Backend = field(default_factory=LocalBackend)
    progress: Progress = SILENT

    def map(self, function: Callable[..., T], calls: Iterable[tuple[Any, ...]], here: bool) -> Iterator[T]:
        """The result of each call, in order. `calls` is read only as far ahead as there are workers.

        They run `here`, in this process, if they are too little work to pay for starting others.
        """
        backend = self.backend
        if here or backend.workers == 1:
            yield from (function(*arguments) for arguments in calls)
            return
        tickets: deque[Any] = deque()
        for arguments in calls:
            oldest = [backend.result(tickets.popleft())] if len(tickets) == backend.workers else []
            tickets.append(backend.remote.task(function, *arguments))
            yield from oldest
        yield from map(backend.result, tickets)


HERE = Tasks()

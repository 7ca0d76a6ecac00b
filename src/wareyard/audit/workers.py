"""Shares an audit's work: workers call pure functions ahead of it, and it reads the results in its order."""

import multiprocessing
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, contextmanager
from typing import Generic, TypeVar

from wareyard.audit.attacks.candidates import MOST_ROWS
from wareyard.audit.pool import Pool, cores
from wareyard.audit.truth import Truth
from wareyard.errors import WorkerDiedError
from wareyard.progress import Progress

T = TypeVar("T")
Call = tuple[Hashable, ...]

# Starting takes a second, which less work than this does not repay. Work is counted in parties' rows: a party
# costs so many more, and so many columns double a row's cost.
_ROWS_WORTH_WORKERS, _ROWS_A_PARTY, _COLUMNS_A_ROW = 20_000, 200, 100
# More would take memory and save no time, since what the audit's own process does then takes longer.
_MOST_BY_DEFAULT = 8
_BATCHES_A_WORKER, _LARGEST_BATCH = 32, 16


class Results(Generic[T]):
    """A pure function with a cache, which a `pool` fills with the calls that it is told to `expect`."""

    def __init__(self, function: Callable[..., T], pool: Pool | None) -> None:
        self._function, self._pool = function, pool
        self._known: dict[Call, T] = {}
        self._begun: dict[Call, tuple[Future[list[T]], int]] = {}

    def expect(self, calls: Iterable[Call]) -> None:
        if not self._pool:
            return
        new = [call for call in dict.fromkeys(calls) if call not in self._known and call not in self._begun]
        size = min(1 + len(new) // (_BATCHES_A_WORKER * self._pool.count), _LARGEST_BATCH)
        for start in range(0, len(new), size):
            batch = new[start : start + size]
            future = self._pool.submit(_each, self._function, batch)
            self._begun |= {call: (future, place) for place, call in enumerate(batch)}

    def __call__(self, *call: Hashable) -> T:
        if self._pool and call in self._begun:
            future, place = self._begun.pop(call)
            self._known[call] = self._pool.result(future)[place]
        elif call not in self._known:
            self._known[call] = self._function(*call)
        return self._known[call]


def _each(function: Callable[..., T], calls: Sequence[Call]) -> list[T]:
    return [function(*call) for call in calls]


def count_for(truth: Truth | None, effort: int, wanted: int | None) -> int:
    """Without the data there is no work to share."""
    if truth is None:
        return 1
    if wanted:
        return wanted
    rows = sum(min(size, MOST_ROWS) + _ROWS_A_PARTY for size in truth.sizes)
    small = rows * (1 + len(truth.schema.columns) / _COLUMNS_A_ROW) * max(effort, 1) < _ROWS_WORTH_WORKERS
    if small or multiprocessing.current_process().daemon:  # A daemon may have no children.
        return 1
    return min(cores(), _MOST_BY_DEFAULT)


@contextmanager
def open_workers(count: int, progress: Progress) -> Iterator[Pool | None]:
    """One worker is the caller's own process, and needs no pool. Others end with the block."""
    if count == 1:
        yield None
        return
    try:
        with closing(Pool(count, progress)) as pool:
            yield pool
    except BrokenExecutor:
        raise WorkerDiedError(
            "A worker of the audit died, perhaps for want of memory, and nothing was written. "
            "Audit again with fewer: --workers 1 (in Python, workers=1) starts none."
        ) from None

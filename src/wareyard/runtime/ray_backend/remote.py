"""Ray as a worker uses it: the object store, tasks, and calls on other workers."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray

from wareyard.errors import RunError, WareyardError, WorkerDiedError
from wareyard.runtime.ray_backend.deaths import cause_of_death
from wareyard.runtime.ray_backend.head import Head
from wareyard.runtime.ray_backend.switches import WORKER
from wareyard.runtime.threads import single_threaded

# What this process has lost. Users' code may catch the error, so the worker looks here after each call.
LOSSES: list[WorkerDiedError] = []


@dataclass(frozen=True, slots=True)
class _Object:
    reference: Any

    def get(self) -> Any:
        return _get(self.reference)


class RayRemote:
    """Implements `Remote`. It may wait for ever on a lost head, which the driver watches for."""

    def share(self, value: object) -> _Object:
        return _Object(ray.put(value))

    def call(self, worker: Any, method: str, *arguments: object) -> Any:
        return worker.call.remote(method, *arguments)

    def task(self, function: Callable[..., object], *arguments: object) -> Any:
        return _task().remote(function, *arguments)

    def result(self, ticket: Any) -> Any:
        value, error = _get(ticket)
        if isinstance(error, WorkerDiedError):
            LOSSES.append(error)
        if error is not None:
            raise error
        return value


@cache
def _task() -> Any:
    """Like a host, it reserves no CPU, so it never waits for one. Being pure, it may be tried again."""
    return ray.remote(num_cpus=0, max_retries=3, scheduling_strategy="SPREAD", enable_task_events=False)(_run)


def _run(function: Callable[..., object], *arguments: object) -> tuple[Any, WareyardError | None]:
    os.environ.update(WORKER)  # For a Ray that somebody else started.
    try:
        with single_threaded():
            return function(*arguments), None
    except WareyardError as error:
        return None, error


def _get(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as failure:
        raise RunError(f"A Ray worker failed with {failure.cause!r}.") from failure
    except ray.exceptions.RayError as failure:
        cause = cause_of_death(failure, Head(ray.get_runtime_context().gcs_address))
        LOSSES.append(WorkerDiedError(f"A Ray worker that it depends on died: {cause}"))
        raise LOSSES[-1] from failure

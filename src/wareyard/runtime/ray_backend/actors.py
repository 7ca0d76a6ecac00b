"""Ray actors as workers. They reserve no CPUs, so Ray does not keep other jobs off their cores."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import ray

from wareyard.errors import InputError, RunError, WareyardError, WorkerDiedError
from wareyard.progress import Progress
from wareyard.runtime.garbage import rare_collections
from wareyard.runtime.ray_backend.cluster import check_installations, first_up, on_node, working_nodes
from wareyard.runtime.ray_backend.connection import connected
from wareyard.runtime.ray_backend.deaths import cause_of_death
from wareyard.runtime.ray_backend.head import QUIET_SECONDS, Head
from wareyard.runtime.ray_backend.imports import CallerImports, source_digest
from wareyard.runtime.ray_backend.remote import LOSSES, RayRemote
from wareyard.runtime.ray_backend.switches import WORKER
from wareyard.runtime.threads import single_threaded

# An actor costs over 100 MiB, so a large machine does not get one for each core unasked.
_MOST_DEFAULT_WORKERS = 8


class _Worker:
    """The actor. It hands back our own errors as values, because Ray would rewrite their messages."""

    def __init__(self, make: Callable[[], object], imports: CallerImports) -> None:
        # For a Ray that somebody else started, whose workers do not inherit our environment.
        os.environ.update(WORKER)
        self._for_life = ExitStack()
        self._for_life.enter_context(single_threaded())
        self._for_life.enter_context(rare_collections())
        self._refusal: WareyardError | None = None
        try:
            imports.adopt()
        except WareyardError as error:
            self._refusal = error
        self._held = make()

    def call(self, method: str, *arguments: object) -> tuple[Any, WareyardError | None]:
        if self._refusal:
            return None, self._refusal
        try:
            outcome = getattr(self._held, method)(*arguments), None
        except WareyardError as error:
            return None, LOSSES[0] if LOSSES else error
        return (None, LOSSES[0]) if LOSSES else outcome


class _Copied:
    """It arrives as its value, in the worker's own memory.

    Ray would leave the value's arrays in the object store, where they take up room for as long as they are
    kept. Once such arrays fill the store, every other object is spilled to disk, and is slow to come back.
    """

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Callable[[bytes], object], tuple[bytes]]:
        # This is how Ray itself carries every argument. `deepcopy` refuses some that it takes.
        return ray.cloudpickle.loads, (ray.cloudpickle.dumps(self._value),)


class _Importer:
    digest = staticmethod(source_digest)


class RayBackend:
    separate = True
    remote = RayRemote()

    def __init__(self, workers: int, imports: CallerImports, head: Head, shares_files: bool) -> None:
        self.workers = workers
        self.shares_files = shares_files
        self._imports = imports
        self.memory = head.ask(ray.cluster_resources).get("memory", math.inf)
        self._head = head
        stores = (node["Resources"].get("object_store_memory") for node in head.ask(ray.nodes))
        self.object_bytes = min(filter(None, stores), default=math.inf)
        self._placed: Counter[str] = Counter()
        # An actor that asks for a CPU when none is free waits for ever, and a retried call runs twice.
        self._actor = ray.remote(num_cpus=0, max_restarts=0, max_task_retries=0, enable_task_events=False)(
            _Worker
        )

    def start(self, make: Callable[[], object]) -> Any:
        """On the live node that has had the fewest workers for its CPUs."""
        self._head.check()
        cpus = self._head.ask(working_nodes)
        if not cpus:
            raise RunError("No node of the Ray cluster that has a CPU is left.")
        ranked = sorted(cpus, key=lambda node: (self._placed[node] + 1) / cpus[node])
        node = self._head.ask(lambda: first_up(ranked))
        self._placed[node] += 1
        return self._start_on(node, make)

    def _start_on(self, node: str, make: Callable[[], object]) -> Any:
        placed = self._actor.options(scheduling_strategy=on_node(node))
        return self._head.ask(lambda: placed.remote(make, self._imports))

    def check_learners(self, learners: Collection[str]) -> None:
        """Every other node must find the same source."""
        names = {node["NodeID"]: node["NodeManagerAddress"] for node in self._head.ask(ray.nodes)}
        others = [node for node in self._head.ask(working_nodes) if node != self._imports.node]
        with ExitStack() as stack:
            workers = {node: self._start_on(node, _Importer) for node in others}
            for worker in workers.values():
                stack.callback(self.stop, worker)
            for (node, worker), learner in itertools.product(workers.items(), sorted(learners)):
                try:
                    if self.result(self.call(worker, "digest", learner)) != source_digest(learner):
                        raise InputError(f"The module of the learner {learner!r} differs from the one here")
                except InputError as error:
                    raise InputError(
                        f"On the node {names[node]}: {error}. Install the same code on every node."
                    ) from None

    def stop(self, worker: Any) -> None:
        if self._head.present:  # Without a head, nothing can be killed, and the attempt would block.
            self._head.ask(lambda: ray.kill(worker))

    def call(self, worker: Any, method: str, *arguments: object) -> Hashable:
        return worker.call.remote(method, *arguments)

    def to_keep(self, value: object) -> object:
        return _Copied(value)

    def done(self, tickets: Sequence[Any]) -> Sequence[Any]:
        if len(tickets) == 1:  # Asking for its result waits as well.
            return tickets
        while not (waited := ray.wait(list(tickets), timeout=QUIET_SECONDS))[0]:
            self._head.check()
        first, others = waited
        return [*first, *ray.wait(others, num_returns=len(others), timeout=0)[0]]

    def result(self, ticket: Any) -> Any:
        try:
            value, error = self._get(ticket)
        except ray.exceptions.RayTaskError as failure:
            raise RunError(f"A Ray worker failed with {failure.cause!r}.") from failure
        except ray.exceptions.RayError as failure:
            raise WorkerDiedError(f"A Ray worker died: {cause_of_death(failure, self._head)}") from failure
        if error is not None:
            raise error
        return value

    def _get(self, ticket: Any) -> Any:
        self._head.check_if_due()
        while True:
            try:
                return ray.get(ticket, timeout=QUIET_SECONDS)
            except ray.exceptions.GetTimeoutError:
                self._head.check()


@contextmanager
def open_ray(
    workers: int | None, address: str | None, most_workers: int, learners: Collection[str], progress: Progress
) -> Iterator[RayBackend]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with connected(address, workers or min(cores, _MOST_DEFAULT_WORKERS), progress) as (head, own):
        nodes = head.ask(working_nodes)
        cpus = int(sum(nodes.values()))
        if cpus < (workers or 1):
            raise InputError(f"The Ray cluster has {cpus} CPUs, which is too few for {workers or 1} workers.")
        if not own:
            check_installations(head)
        workers = workers or min(cpus, _MOST_DEFAULT_WORKERS * len(nodes), most_workers)
        backend = RayBackend(workers, CallerImports.gather(learners), head, shares_files=own)
        if learners:
            backend.check_learners(learners)
        yield backend

"""Kills Ray actors at chosen steps of a run in this process."""

import os
import signal
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from random import Random
from typing import Any
from unittest import mock

from wareyard.errors import WorkerDiedError
from wareyard.runtime.checkpoints import _LaneFile
from wareyard.runtime.hosts import Hosts
from wareyard.runtime.slots import Slot


class Assassin:
    """Counts a run's steps, and its writes of checkpoints.

    At each of the `moments` of a kind of actor, one of that kind is made to die very soon.
    """

    def __init__(self, rng: Random, moments: Mapping[str, Collection[int]]) -> None:
        self._rng, self._moments = rng, moments
        self._doomed: dict[Any, str] = {}
        self.steps, self.writes, self.kills = 0, 0, Counter[str]()

    @contextmanager
    def watching(self) -> Iterator["Assassin"]:
        wait, rebuild, write = Hosts.wait, Hosts._rebuild, _LaneFile.write

        def watch(hosts: Hosts) -> None:
            self.steps += 1
            for victim in (victim for victim, steps in self._moments.items() if self.steps in steps):
                worker = self._rng.choice(list(_actors(hosts, victim)))
                self._doomed[worker] = victim
                worker.__ray_call__.remote(_doom(self._rng.expovariate(50)))
            wait(hosts)

        def note(hosts: Hosts, slot: Slot, death: WorkerDiedError) -> None:
            # Only a death that the run noticed, and had to mend, counts as a kill.
            workers = slot.worker, *chain(*slot.crews.values())
            self.kills.update(self._doomed.pop(each) for each in workers if each in self._doomed)
            rebuild(hosts, slot, death)

        def tally(*call: Any) -> None:
            self.writes += 1
            write(*call)

        with (
            mock.patch.multiple(Hosts, wait=watch, _rebuild=note),
            mock.patch.object(_LaneFile, "write", tally),
        ):
            yield self


def _actors(hosts: Hosts, victim: str) -> Iterator[Any]:
    for slot in hosts._slots:
        if victim == "shard":
            yield from chain(*slot.crews.values())
        elif (hosts._guests[slot.parties[0]].home.role == "market") == (victim == "market"):
            yield slot.worker


def _doom(delay: float) -> Callable[[object], None]:
    return lambda _: threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()

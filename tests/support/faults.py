"""Kills at chosen points of a run.

As a script, `faults.py WRITE SHARE ARGUMENT...` is the command, and dies in the middle of a checkpoint.
"""

import itertools
import os
import signal
import sys


def kill(worker):
    worker.__ray_call__.remote(lambda _: os.kill(os.getpid(), signal.SIGKILL))


class Saboteur:
    """A backend that kills a worker's process just before each of the calls with these numbers.

    With `shards`, it kills one of the market's shards instead.
    """

    def __init__(self, backend, moments, shards=False):
        self._backend, self._moments, self._shards, self._crew = backend, set(moments), shards, []
        self.calls = self.kills = 0

    def __getattr__(self, name):
        return getattr(self._backend, name)

    def call(self, worker, method, *arguments):
        self.calls += 1
        if method == "admit" and arguments[1]:
            self._crew = [member for crew in arguments[1].values() for member in crew.members]
        if self.calls in self._moments:
            self.kills += 1
            kill(self._crew[self.kills % len(self._crew)] if self._shards else worker)
        return self._backend.call(worker, method, *arguments)


def die_in_checkpoint(write, share):
    """At that write of this process, once that share of the entry is in the file."""
    from wareyard.runtime.checkpoints import _LaneFile

    whole, writes = _LaneFile.write, itertools.count(1)

    def torn(lane, *entry):
        start = lane._end
        whole(lane, *entry)
        if next(writes) == write:
            lane._file.truncate(start + int(share * (lane._end - start)))
            os.kill(os.getpid(), signal.SIGKILL)

    _LaneFile.write = torn


if __name__ == "__main__":
    from wareyard.cli.main import main

    die_in_checkpoint(int(sys.argv[1]), float(sys.argv[2]))
    sys.exit(main(sys.argv[3:]))

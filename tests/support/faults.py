"""Kills at chosen points of a run."""

import os
import signal


class Saboteur:
    """A backend that kills a worker's process just before each of the calls with these numbers."""

    def __init__(self, backend, moments):
        self._backend, self._moments = backend, set(moments)
        self.calls = self.kills = 0

    def __getattr__(self, name):
        return getattr(self._backend, name)

    def call(self, worker, *call):
        self.calls += 1
        if self.calls in self._moments:
            self.kills += 1
            worker.__ray_call__.remote(lambda _: os.kill(os.getpid(), signal.SIGKILL))
        return self._backend.call(worker, *call)

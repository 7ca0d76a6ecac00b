"""Parties that reach outside the simulation, to show where they run."""

import os

from support.scripted import Scripted


class Witness(Scripted):
    def outcome(self):
        return os.getpid()


class Crashing(Scripted):
    def receive(self, port, got):
        os._exit(1)

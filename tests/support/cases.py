"""Measurements for the tests of the figures' runner. Its processes import them from here."""

import os
import time


def square(setup, number):
    return {"square": number**2, "third": number / 3, "threads": os.environ["OMP_NUM_THREADS"]}


def plus_one(setup, earlier):
    return earlier["square"] + 1


def die(setup):
    os._exit(1)


def among(setup, name):
    """The cases that were running at any time while this one was."""
    (setup.data / name).touch()
    seen = set()
    for _ in range(10):
        time.sleep(0.05)
        seen |= {path.name for path in setup.data.iterdir()}
    (setup.data / name).unlink()
    return sorted(seen)

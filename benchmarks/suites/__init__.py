"""A suite for each page of docs/results."""

from importlib import import_module

NAMES = ("market", "beyond", "hmr", "privacy", "speed")


def load(name: str):
    return import_module(f"{__name__}.{name}").SUITE

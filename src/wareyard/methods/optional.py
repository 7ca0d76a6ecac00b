"""Imports a package without one of its optional dependencies, which would take long and is not needed."""

import builtins
import importlib.util
import sys
from functools import cache
from types import ModuleType
from typing import Any


@cache
def import_without(package: str, unwanted: str) -> Any:
    """A private copy of `package`, whose `__init__` finds no `unwanted`. Other imports are unchanged."""
    found = importlib.util.find_spec(package)
    spec = found and importlib.util.spec_from_file_location(f"_{package}_without_{unwanted}", found.origin)
    if not (spec and spec.loader):
        return importlib.import_module(package)

    def guarded(name: str, *arguments: Any) -> ModuleType:
        if name.partition(".")[0] == unwanted:
            raise ImportError(name)
        return __import__(name, *arguments)

    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": guarded}
    spec.loader.exec_module(module)
    return module

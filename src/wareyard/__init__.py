"""A simulator of model markets in which nobody hands over their data.

The public names are those in `__all__`. They load on first use, so that importing wareyard costs nothing.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wareyard.api.run import run
    from wareyard.errors import InputError, WareyardError
    from wareyard.methods.specification import Specification

__all__ = ["InputError", "Specification", "WareyardError", "run"]
__version__ = "0.1.0"

# ONNX Runtime reads this once, when it is imported. Every process that runs our code passes here first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_HOMES = {
    "InputError": "errors",
    "Specification": "methods.specification",
    "WareyardError": "errors",
    "run": "api.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wareyard' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wareyard.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""The bases for your own parties, methods, calibrators and attacks. docs/extending.md is the guide."""

from collections.abc import Mapping
from typing import Any

from wareyard.scenarios.plugins.bases import Attack, Calibrator, Developer, Learnware, Method, Query, User

__all__ = ["Attack", "Calibrator", "Developer", "Learnware", "Method", "Query", "User", "check"]


def check(
    extension: type | str, *, task: str = "classification", params: Mapping[str, Any] | None = None
) -> None:
    """Use a class, or "file.py:Class", on a small table, and raise `InputError` with the first fault.

    It must run, keep to the message rules, and give the same result twice.
    """
    from wareyard.api import conformance

    conformance.check(extension, task, params or {})

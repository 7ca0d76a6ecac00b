"""The bases for your own protocols, methods, parties, calibrators and attacks. See docs/extending.md."""

from collections.abc import Mapping
from typing import Any

from wareyard.protocol.definition import Protocol
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import Index, Message, Record, at_most, between, derived_from
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.messages.triple import Triple
from wareyard.protocol.party import Party
from wareyard.protocol.port import Lost, Port, Received
from wareyard.protocol.rules import Rule
from wareyard.scenarios.market.protocols import DefaultSearch
from wareyard.scenarios.plugins.bases import Attack, Calibrator, Developer, Learnware, Method, Query, User

__all__ = [
    "Array",
    "Attack",
    "Calibrator",
    "DefaultSearch",
    "Developer",
    "Index",
    "Learnware",
    "Lost",
    "Message",
    "Method",
    "ModelPart",
    "Party",
    "Port",
    "Protocol",
    "Query",
    "Received",
    "Record",
    "Rule",
    "SpecPart",
    "Triple",
    "User",
    "at_most",
    "between",
    "check",
    "derived_from",
]


def check(
    extension: type | str, *, task: str = "classification", params: Mapping[str, Any] | None = None
) -> None:
    """Use a class, or "file.py:Class", on a small table, and raise `InputError` with the first fault.

    It must run, keep to the message rules, and give the same result twice.
    """
    from wareyard.api import conformance

    conformance.check(extension, task, params or {})

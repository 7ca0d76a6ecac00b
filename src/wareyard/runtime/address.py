"""Which Ray a run uses, by Ray's own conventions for an address and for `RAY_ADDRESS`."""

import os
import re
from typing import NamedTuple

from wareyard.errors import InputError

AUTO, LOCAL = "auto", "local"
VARIABLE = "RAY_ADDRESS"
# Ray sets this for the driver of a job, beside `RAY_ADDRESS`.
JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"


class Target(NamedTuple):
    """`address` is HOST:PORT, "auto" or "local". `source` says what named it, to the user."""

    address: str
    source: str


def choose_target(given: str | None) -> Target:
    """A given address comes first. "auto" yields to `RAY_ADDRESS`, unless that would start a Ray."""
    inherited = os.environ.get(VARIABLE, "")
    if not inherited or given not in (None, AUTO) or (given == AUTO and inherited == LOCAL):
        return Target(given or LOCAL, "--address")
    if problem := address_problem(inherited):
        raise InputError(f"{VARIABLE}: {problem} To ignore the variable, give --address local.")
    return Target(inherited, "this Ray job" if JOB_VARIABLE in os.environ else VARIABLE)


def address_problem(address: object) -> str | None:
    text = address if isinstance(address, str) else ""
    if text in (AUTO, LOCAL) or re.fullmatch(r"(\[[0-9a-fA-F:]+]|[\w.-]+):[0-9]{1,5}", text):
        return None
    scheme = re.match(r"(ray|https?)://", text, re.IGNORECASE)
    if scheme is None:
        return f"{address!r} is not of the form HOST:PORT. Give the address of the cluster's head, or auto."
    kind = "is for Ray Client" if scheme[1].lower() == "ray" else "is that of Ray's dashboard"
    return (
        f"The address {address!r} {kind}, which wareyard does not use. Submit the command with "
        "`ray job submit`, or run it on one of the cluster's nodes with --address auto."
    )

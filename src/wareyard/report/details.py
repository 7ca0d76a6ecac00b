"""Reads details.json, and checks that it has the keys and types that its readers count on."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec

from wareyard.errors import InputError
from wareyard.folders import DETAILS_FORMAT, read_json


class _User(TypedDict):
    name: str
    oracle: float | None


class _Query(TypedDict):
    user: str
    visit: int
    loss: float | None
    learnwares: list[int | str]
    estimate: float | None
    interval: NotRequired[list[float | None] | None]
    trusted: NotRequired[bool]
    zeta: float | None
    zetas: list[float | None]
    fits: bool
    cut_short: str | None
    failure: str | None
    query_bytes: int
    delivery_bytes: int
    seconds: float


class _Node(TypedDict):
    id: int
    parent: int | None
    developer: str


class _Refusal(TypedDict):
    developer: str
    reason: str
    learnwares: int


class _Learnware(TypedDict, total=False):
    since: float
    until: float | None


class _Copy(TypedDict):
    message: int
    recipient: str
    arrived: bool


class _RowSent(TypedDict):
    row: int | None
    owner: str
    sender: str
    copies: list[_Copy]


class _Batch(TypedDict):
    before: float | None
    after: float | None
    undone: bool
    rows: list[_RowSent]


class _Market(TypedDict):
    users: list[_User]
    queries: dict[str, list[_Query]]
    loss_by_visit: dict[str, list[float | None]]
    learnwares: list[_Learnware]
    tree: list[_Node]
    refused: list[_Refusal]
    team_rows: NotRequired[list[_Batch]]
    notes: NotRequired[list[str]]


class _Stage(TypedDict):
    accuracy: float
    examples: int
    bytes: int


class _Peer(TypedDict):
    name: str
    learner: str
    rows: int
    classes: list[str]


class _Regions(TypedDict):
    columns: tuple[str, str]
    classes: list[str]
    extent: tuple[float, float, float, float]
    maps: dict[str, list[list[int]]]


class _Calibration(TypedDict):
    method: str
    curves: dict[str, list[_Stage]]
    peers: list[_Peer]
    regions: _Regions | None
    test_rows: NotRequired[int]
    sent: NotRequired[dict[str, list[_Batch]]]


class _Hmr(TypedDict):
    hmr: _Calibration
    notes: NotRequired[list[str]]


def read_details(path: Path, kind: str) -> dict[str, Any]:
    """The whole file, of a run of this `kind`."""
    details = read_json(path, DETAILS_FORMAT)
    try:
        msgspec.convert(details, _Hmr if kind == "hmr" else _Market)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    if kind != "hmr":
        askers = {query["user"] for queries in details["queries"].values() for query in queries}
        if not askers or askers - {user["name"] for user in details["users"]}:
            raise InputError(f"{path} is damaged: its queries are not those of its users.")
    return details

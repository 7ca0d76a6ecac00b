"""A trace's messages, filtered, and as JSON Lines for pandas or DuckDB."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec

from wareyard.errors import InputError, suggest
from wareyard.escaping import escaped_json
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.roster import matching
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.protocol.trace.tables import BUILT_IN


def select(
    trace: Trace, party: str | None, kind: str | None, lane: str | None, numbers: Collection[int] = ()
) -> Iterator[Entry]:
    names = [member.name for member in trace.roster.members]
    chosen = {names[number] for number in matching([party or "*"], names)}
    if party and not chosen:
        raise InputError(f"No party matches {party!r}. {suggest(party, names)}")
    _require_known(
        "kind", kind, {each: 0 for table in (*trace.tables.values(), BUILT_IN) for each in table.messages}
    )
    _require_known("lane", lane, trace.roster.lanes)
    count = sum(1 for _ in trace.messages()) if numbers else 0
    if not all(0 <= number < count for number in numbers):
        raise InputError(f"The trace has {count:,} messages, numbered from 0.")
    return (
        entry
        for entry in trace.messages()
        if kind in (None, entry.kind)
        and (not numbers or entry.number in numbers)
        and lane in (None, entry.lane)
        and {entry.sender, entry.recipient} & chosen
    )


def _require_known(what: str, name: str | None, known: Collection[str]) -> None:
    if name is not None and name not in known:
        raise InputError(f"There is no {what} {name!r}. {suggest(name, known)}")


def json_lines(trace: Trace, entries: Iterable[Entry], payloads: bool) -> Iterator[bytes]:
    """`size` is one envelope's length, and `bytes` that of all its transmissions."""
    for entry in entries:
        line = {
            "number": entry.number,
            "lane": entry.lane,
            "sent": entry.time,
            "arrived": entry.fate.arrived,
            "sender": entry.sender,
            "recipient": entry.recipient,
            "exchange": entry.exchange,
            "kind": entry.kind,
            "phase": entry.phase,
            "status": entry.status,
            "size": entry.size,
            "payload": entry.payload,
            "transmissions": entry.fate.transmissions,
            "bytes": entry.bytes,
        }
        if payloads:
            line["content"] = _plain(trace.open(entry)) if entry.accepted else None
        yield escaped_json(msgspec.json.encode(line)) + b"\n"


def _plain(value: Any) -> Any:
    match value:
        case msgspec.Struct():
            return {name: _plain(field) for name, field in msgspec.structs.asdict(value).items()}
        case tuple():
            return [_plain(item) for item in value]
        case Array():
            return value.values.tolist()
        case SpecPart(specification=specification, labels=labels):
            return {
                "points": specification.points.tolist(),
                "weights": specification.weights.tolist(),
                "gamma": specification.gamma,
                "labels": None if labels is None else labels.tolist(),
            }
        case ModelPart(model=model):
            return {"onnx": model.onnx}  # JSON carries bytes as base64.
    return value

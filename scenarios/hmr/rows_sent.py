"""Which rows left which peer for whom, for details.json. Only its number tells of a row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from wareyard.protocol.messages.triple import triples_in
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.scenarios.data.rows import Rows, locate


class Batch(NamedTuple):
    """Messages with triples that were learnt together, and the test accuracy on either side, if known."""

    messages: Sequence[Entry]
    before: float | None = None
    after: float | None = None
    undone: bool = False


class Course(NamedTuple):
    """How a lane went: the points of its curve, and its batches in order."""

    curve: list[dict[str, Any]]
    batches: list[Batch]


def with_rows(entries: Iterable[Entry]) -> list[Entry]:
    """The messages that hold a triple and left their sender, whether or not they arrived."""
    return [entry for entry in entries if entry.fate.transmissions and entry.rule and entry.rule.carries_row]


def rows_sent(trace: Trace, batches: Iterable[Batch], held: Mapping[str, Rows]) -> list[dict[str, Any]]:
    """`held` has each party's rows. A triple that holds none of them, such as a stand-in, has no `row`."""
    return [
        {"before": before, "after": after, "undone": undone, "rows": _rows(trace, messages, held)}
        for messages, before, after, undone in batches
        if messages
    ]


def _rows(trace: Trace, messages: Iterable[Entry], held: Mapping[str, Rows]) -> list[dict[str, Any]]:
    """The copies of one example, which go to i⁺ and i⁻, make one item."""
    rows: dict[object, dict[str, Any]] = {}
    for entry in messages:
        for triple in triples_in(trace.open(entry)):
            key = entry.sender, entry.exchange, triple.example, triple.x, triple.y
            if key not in rows:
                place = locate(held, entry.sender, triple.x.values, triple.y)
                rows[key] = {
                    "row": int(held[place[0]].ids[place[1]]) if place else None,
                    "owner": place[0] if place else entry.sender,
                    "sender": entry.sender,
                    "copies": [],
                }
            copy = {"message": entry.number, "recipient": entry.recipient, "arrived": entry.accepted}
            rows[key]["copies"].append(copy)
    return list(rows.values())

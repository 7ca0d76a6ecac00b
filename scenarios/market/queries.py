"""The figures of queries: how they ended, what they cost, and what users were told."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import Any

from wareyard.parties.user.user import Answer
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.accounting import Traffic, tally
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.scenarios.study import Outcomes

Row = dict[str, Any]


class Costs:
    """The bytes and the time of each query."""

    def __init__(self, outcomes: Outcomes, trace: Trace) -> None:
        self._traffic = tally(trace.messages(), partial(_query_and_phase, outcomes))

    def of(self, lane: str, user: str, visit: int) -> Row:
        search, delivery, both = (
            self._traffic.get((lane, user, visit, phase), Traffic())
            for phase in ("search", "delivery", "both")
        )
        return {"query_bytes": search.bytes, "delivery_bytes": delivery.bytes, "seconds": both.seconds}


def _query_and_phase(outcomes: Outcomes, entry: Entry) -> Iterable[tuple[str, str, int, str | None]]:
    """A visit is an exchange, and the last takes in any further ones. Every phase but delivery is search."""
    if "user" not in (entry.sender_role, entry.recipient_role) or entry.lane == SETUP:
        return ()
    user = entry.sender if entry.sender_role == "user" else entry.recipient
    visit = min(entry.exchange, len(outcomes[entry.lane][user]) - 1)
    return (
        (entry.lane, user, visit, phase)
        for phase in ("delivery" if entry.phase == "delivery" else "search", "both")
    )


def told(answer: Answer, same_unit: bool) -> Row:
    """Estimates are error rates or RMSE, so they are given only if the losses are in the `same_unit`."""
    return {
        "estimate": answer.estimate if same_unit else None,
        "interval": list(answer.interval) if same_unit and answer.interval else None,
        "trusted": bool(answer.trusted),
        "generalist": answer.generalist,
        "zeta": answer.zeta,
        "zetas": answer.zetas,
        "anchors": answer.anchors,
        "fits": answer.fits,
        "cut_short": answer.cut_short,
        "failure": answer.failure,
    }


def endings(queries: Sequence[Row]) -> dict[str, int]:
    return {
        "total": len(queries),
        "failed": sum(query["failure"] is not None for query in queries),
        "cut_short": sum(query["cut_short"] is not None for query in queries),
        "nothing_fits": sum(not query["fits"] for query in queries),
        "untrusted": sum(not query["trusted"] for query in queries),
    }


def estimates(lanes: Mapping[str, Sequence[Row]]) -> dict[str, Row]:
    """How well each lane that states estimates foretold its losses. A failed query has no loss of its own."""
    stated = {
        lane: [each for each in queries if each["estimate"] is not None and each["failure"] is None]
        for lane, queries in lanes.items()
    }
    return {lane: _foretold(queries) for lane, queries in stated.items() if queries}


def _foretold(queries: Sequence[Row]) -> Row:
    ratio = median(_ratio(each["estimate"], each["loss"]) for each in queries)
    covered = [
        each["interval"][0] <= each["loss"] <= each["interval"][1] for each in queries if each["interval"]
    ]
    return {
        "queries": len(queries),
        "ratio": ratio if math.isfinite(ratio) else None,
        "coverage": sum(covered) / len(covered) if covered else None,
    }


def _ratio(estimate: float, loss: float) -> float:
    if loss:
        return estimate / loss
    return math.inf if estimate else 1.0

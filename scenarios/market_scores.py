"""Scores a market run. A user without a model is scored as by a blind pick, so refusing gains nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np

from wareyard.base import Floats
from wareyard.market.admission import REASONS
from wareyard.market.market import Inventory
from wareyard.parties.user import Answer
from wareyard.protocol.accounting import Traffic, tally
from wareyard.protocol.reader import Entry, Trace
from wareyard.protocol.roster import SETUP
from wareyard.scenarios.data.dataset import Rows
from wareyard.scenarios.oracle import true_loss, true_losses
from wareyard.scenarios.study import Scores

Row = dict[str, Any]


def score_market(
    outcomes: Mapping[str, Mapping[str, Any]],
    trace: Trace,
    users: Mapping[str, Rows],
    classifying: bool,
    labelled: bool,
) -> Scores:
    """A loss is None if the market is empty. `labelled` says whether users know a few labels."""
    inventory: Inventory = outcomes[SETUP][trace.roster.market]
    lanes = [lane for lane in outcomes if lane != SETUP]
    truth = true_losses([each.model for each in inventory.learnwares], list(users.values()), classifying)
    traffic = tally(trace.messages(), _query_and_phase)
    user_rows = [
        _user_row(name, len(rows), truth[:, place]) for place, (name, rows) in enumerate(users.items())
    ]
    queries: dict[str, list[Row]] = {lane: [] for lane in lanes}
    for lane in lanes:
        for user, (name, rows) in zip(user_rows, users.items(), strict=True):
            answers: list[Answer] = outcomes[lane][name]
            losses = dict.fromkeys(_variants(lane, labelled).values(), user["blind"])
            for visit, answer in enumerate(answers):
                # After a failed visit, a user still has the model from its last one.
                for key in losses:
                    if (predictions := _PREDICTIONS[key](answer)) is not None:
                        losses[key] = true_loss(predictions, rows, classifying)
                spent = {phase: traffic.get((lane, name, visit, phase), Traffic()) for phase in _PHASES}
                queries[lane].append({"user": name, "visit": visit, **losses, **_query_row(answer, spent)})
    by_visit = {
        name: _loss_by_visit(queries[lane], key)
        for lane in lanes
        for name, key in _variants(lane, labelled).items()
    }
    summary = {
        "learnwares": len(inventory.learnwares),
        "metric": "error rate" if classifying else "RMSE",
        "loss": {name: losses[-1] for name, losses in by_visit.items()}
        | {"oracle": _mean(user_rows, "oracle")},
        "query_bytes": {lane: _mean(queries[lane], "query_bytes") for lane in lanes},
        "delivery_bytes": {lane: _mean(queries[lane], "delivery_bytes") for lane in lanes},
        "query_seconds": {lane: _mean(queries[lane], "seconds") for lane in lanes},
        "queries": {lane: _endings(queries[lane]) for lane in lanes},
    }
    details = {"users": user_rows, "queries": queries, "loss_by_visit": by_visit}
    return Scores(summary, details | _describe(inventory, outcomes[SETUP]))


_PHASES = ("search", "delivery", "both")
_PREDICTIONS = {
    "loss": attrgetter("predictions"),
    "loss_single": attrgetter("alone"),
    "loss_labelled": attrgetter("informed"),
}


def _variants(lane: str, labelled: bool) -> dict[str, str]:
    """A lane's losses: each one's name in the summary, and its key in a query's row."""
    if lane != "default":
        return {lane: "loss"}
    variants = {"default": "loss", "default-single": "loss_single"}
    return variants | ({"default-labelled": "loss_labelled"} if labelled else {})


def _query_and_phase(entry: Entry) -> Iterable[tuple[str, str, int, str | None]]:
    user = entry.sender if entry.sender_role == "user" else entry.recipient
    return ((entry.lane, user, entry.exchange, phase) for phase in (entry.phase, "both"))


def _user_row(name: str, rows: int, losses: Floats) -> Row:
    """`blind` is what a random pick loses on average."""
    if np.isnan(losses).all():
        return {"name": name, "rows": rows, "oracle": None, "best": None, "blind": None}
    best = int(np.nanargmin(losses))
    return {
        "name": name,
        "rows": rows,
        "oracle": float(losses[best]),
        "best": best,
        "blind": float(np.nanmean(losses)),
    }


def _query_row(answer: Answer, spent: Mapping[str, Traffic]) -> Row:
    return {
        "learnwares": list(answer.learnwares),
        "estimate": answer.estimate,
        "zeta": answer.zeta,
        "zetas": answer.zetas,
        "anchors": answer.anchors,
        "fits": answer.fits,
        "cut_short": answer.cut_short,
        "failure": answer.failure,
        "query_bytes": spent["search"].bytes,
        "delivery_bytes": spent["delivery"].bytes,
        "seconds": spent["both"].seconds,
    }


def _mean(rows: Iterable[Row], key: str) -> float | None:
    values = [row[key] for row in rows if row[key] is not None]
    return fmean(values) if values else None


def _loss_by_visit(queries: list[Row], key: str) -> list[float | None]:
    visits = 1 + max(query["visit"] for query in queries)
    return [_mean((query for query in queries if query["visit"] == visit), key) for visit in range(visits)]


def _endings(queries: list[Row]) -> dict[str, int]:
    return {
        "total": len(queries),
        "failed": sum(query["failure"] is not None for query in queries),
        "cut_short": sum(query["cut_short"] is not None for query in queries),
        "nothing_fits": sum(not query["fits"] for query in queries),
    }


def _describe(inventory: Inventory, learners: Mapping[str, Mapping[bytes, str]]) -> Row:
    """A learnware's id is its place in the list, and a tree node's id is its specification's."""
    owners = {each.specification: each.developer for each in reversed(inventory.learnwares)}
    return {
        "learnwares": [
            {
                "developer": each.developer,
                "learner": learners[each.developer].get(each.model.digest),
                "specification": each.specification,
                "bytes": len(each.model.onnx),
            }
            for each in inventory.learnwares
        ],
        "tree": [
            {"id": node, "parent": parent, "developer": owners[node]}
            for node, parent in inventory.parents.items()
        ],
        "refused": [
            {"developer": developer, "reason": REASONS[reason], "learnwares": count}
            for (developer, reason), count in Counter(inventory.refusals).items()
        ],
    }

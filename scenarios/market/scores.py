"""Scores a market run. A user without a model is scored as by a blind pick, so refusing gains nothing."""

from collections.abc import Iterable, Mapping
from functools import partial
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np

from wareyard.base import Floats, stream
from wareyard.methods.losses import decisions
from wareyard.models.model import Model
from wareyard.parties.user.user import Answer
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.accounting import Traffic, tally
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Rows
from wareyard.scenarios.market.history import MarketHistory
from wareyard.scenarios.market.oracle import true_loss, true_losses
from wareyard.scenarios.study import Outcomes, Scores

# Outside the oracle's sample, a blind pick's loss is the mean over so many models, drawn at random.
_BLIND_MODELS = 256

Row = dict[str, Any]


def score_market(
    outcomes: Outcomes,
    trace: Trace,
    history: MarketHistory,
    users: Mapping[str, Rows],
    classifying: bool,
    scenario: Scenario,
    pooled: tuple[str, Model] | None = None,
) -> Scores:
    """`pooled` is a learner's kind and its model of all rows."""
    labelled = scenario.users.known_labels > 0
    lanes = [lane for lane in outcomes if lane != SETUP]
    traffic = tally(trace.messages(), partial(_query_and_phase, outcomes))
    drawn = stream(scenario.seed, "oracle").permutation(len(users))[: scenario.users.oracle]
    sample = set(np.array(list(users), object)[drawn])
    unserved = {
        name for name in users for lane in lanes if any(a.alone is None for a in outcomes[lane][name][:1])
    }
    user_rows = _user_rows(history, users, sample, unserved, classifying, stream(scenario.seed, "blind"))
    queries: dict[str, list[Row]] = {lane: [] for lane in lanes}
    for lane in lanes:
        for user, (name, rows) in zip(user_rows, users.items(), strict=True):
            answers: list[Answer] = outcomes[lane][name]
            losses = dict.fromkeys(_variants(lane, labelled).values(), user["blind"])
            for visit, answer in enumerate(answers):
                # After a failed visit, a user still has the model from its last one.
                for key in losses:
                    if (predictions := _PREDICTIONS[key](answer)) is not None:
                        fresh = np.delete(
                            np.arange(len(rows)), answer.learnt_from if answer.learnt_from is not None else []
                        )
                        losses[key] = true_loss(predictions[fresh], rows.take(fresh), classifying)
                spent = {phase: traffic.get((lane, name, visit, phase), Traffic()) for phase in _PHASES}
                learnwares = [history.id(lane, each) for each in answer.learnwares]
                row = {"user": name, "visit": visit, **losses, "learnwares": learnwares}
                queries[lane].append(row | _query_row(answer, spent))
    by_visit = {
        name: _loss_by_visit(queries[lane], key, history)
        for lane in lanes
        for name, key in _variants(lane, labelled).items()
    }
    references = ["pooled", "oracle"] if pooled else ["oracle"]
    if pooled:
        for user, rows in zip(user_rows, users.values(), strict=True):
            user["pooled"] = true_loss(decisions(pooled[1].scores(rows.X), classifying), rows, classifying)
    summary: dict[str, Any] = {
        "learnwares": history.held,
        "metric": "error rate" if classifying else "RMSE",
        "loss": {name: losses[-1] for name, losses in by_visit.items()}
        | {name: _mean(user_rows, name) for name in references},
        "query_bytes": {lane: _mean(queries[lane], "query_bytes") for lane in lanes},
        "delivery_bytes": {lane: _mean(queries[lane], "delivery_bytes") for lane in lanes},
        "query_seconds": {lane: _mean(queries[lane], "seconds") for lane in lanes},
        "queries": {lane: _endings(queries[lane]) for lane in lanes},
    }
    if len(sample) < len(users):
        within = {
            name: _loss_by_visit([each for each in queries[lane] if each["user"] in sample], key, history)[-1]
            for lane in lanes
            for name, key in _variants(lane, labelled).items()
        }
        summary["oracle_sample"] = {"users": len(sample), "loss": within}
    if scenario.evolution.active:
        summary["evolution"] = {key: history.own.events[key] for key in _EVENTS}
    details = {"users": user_rows, "queries": queries, "loss_by_visit": by_visit}
    return Scores(summary, details | history.details() | ({"pooled_learner": pooled[0]} if pooled else {}))


_EVENTS = ("arrived", "replaced", "withdrawn", "rebuilds")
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


def _user_rows(
    history: MarketHistory,
    users: Mapping[str, Rows],
    sample: set[str],
    unserved: set[str],
    classifying: bool,
    rng: np.random.Generator,
) -> list[Row]:
    """`blind` is what a random pick loses on average. Outside the sample it is only for the `unserved`."""

    def losses(learnwares: list[int], names: set[str]) -> dict[str, Floats]:
        chosen = {name: rows for name, rows in users.items() if name in names}
        if not chosen:
            return {}
        digests = [history.learnwares[each].digest for each in learnwares]
        table = true_losses(digests, history.models(), list(chosen.values()), classifying)
        return {name: row for name, row in zip(chosen, table.T, strict=True) if not np.isnan(row).all()}

    ids = list(history.learnwares)
    exact = losses(ids, sample)
    known = exact | losses(rng.permutation(ids)[:_BLIND_MODELS].tolist(), unserved - sample)
    return [
        {
            "name": name,
            "rows": len(rows),
            "oracle": float(np.nanmin(exact[name])) if name in exact else None,
            "best": ids[np.nanargmin(exact[name])] if name in exact else None,
            "blind": float(np.nanmean(known[name])) if name in known else None,
        }
        for name, rows in users.items()
    ]


def _query_row(answer: Answer, spent: Mapping[str, Traffic]) -> Row:
    return {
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


def _loss_by_visit(queries: list[Row], key: str, history: MarketHistory) -> list[float | None]:
    """An empty market has no blind pick to charge, and a mean over the served alone would reward refusing."""
    visits = range(1 + max(query["visit"] for query in queries))
    return [
        _mean(rows, key) if history.learnwares or all(row[key] is not None for row in rows) else None
        for rows in ([query for query in queries if query["visit"] == visit] for visit in visits)
    ]


def _endings(queries: list[Row]) -> dict[str, int]:
    return {
        "total": len(queries),
        "failed": sum(query["failure"] is not None for query in queries),
        "cut_short": sum(query["cut_short"] is not None for query in queries),
        "nothing_fits": sum(not query["fits"] for query in queries),
    }

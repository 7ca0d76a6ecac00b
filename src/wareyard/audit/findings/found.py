"""One measure of exposure for all of an HMR run's lanes: the share of the peers' rows that an attacker finds.

A finding's own rates are of the parties that it could attack. Here every attack is judged on the same peers,
each by its number of rows, so one that reaches a few of them finds little. A row that was sent is found.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wareyard.audit.findings.finding import CONTROLS_FOR_1_PERCENT, Finding
from wareyard.audit.findings.statistics import ALPHA, Interval, Scored, wilson
from wareyard.audit.truth import Truth
from wareyard.base import Floats
from wareyard.scenarios.planting import real

FALSE_ALARMS = 0.01


class Attempt(NamedTuple):
    """One membership attack by one observer, which is `alone` unless it is a coalition."""

    finding: Finding
    scores: Mapping[str, Scored]
    alone: bool


class _Weighted(NamedTuple):
    """The scores of the rows that were attacked. The weights of all rows sum to 1, and are worth `rows`."""

    scores: Floats
    weights: Floats
    rows: int


def members_found(
    truth: Truth,
    peers: Sequence[str],
    judged: Sequence[str],
    sent: Collection[tuple[str, int]],
    attempts: Sequence[Attempt],
) -> dict[str, Any] | None:
    """`sent` are raw rows of the `peers`. Attacks are measured on the `judged`, if they have the controls.

    The interval allows for picking the strongest attack. The share does not, so it reads a little high.
    """
    games = {party: game for party in judged if (game := truth.game(party))}
    if sum(int((game.ordinary & ~game.member).sum()) for game in games.values()) < CONTROLS_FOR_1_PERCENT:
        return None
    exposed: defaultdict[str, list[int]] = defaultdict(list)
    for owner, position in sent:
        if (row := int(truth.rows[owner].ids[position])) >= 0:  # A planted row's number is −1.
            exposed[owner].append(row)
    rows = {party: len(real(truth.rows[party])) for party in peers}
    raw = sum(len(exposed[party]) for party in peers) / sum(rows.values())
    # For each peer: the rows that are left to find, and its members and controls among the candidates.
    sizes = {
        party: (
            rows[party] - len(exposed[party]),
            int((game.ordinary & game.member & ~np.isin(game.ids, exposed[party])).sum()),
            int((game.ordinary & ~game.member).sum()),
        )
        for party, game in games.items()
    }

    def rate(attempt: Attempt) -> tuple[float, Interval]:
        scored = {party: each for party, each in attempt.scores.items() if party in games}
        members = {
            p: s.members[~np.isin(s.rows, exposed[p])] for p, s in scored.items() if s.rows is not None
        }
        return _rate(
            _weighted(members, {party: (left, m) for party, (left, m, _) in sizes.items()}),
            _weighted(
                {p: s.controls for p, s in scored.items()}, {p: (rows[p], c) for p, (*_, c) in sizes.items()}
            ),
            ALPHA / len(attempts),
        )

    rates = [(each, *rate(each)) for each in attempts]
    alone = _strongest([each for each in rates if each[0].alone], raw)
    return alone | {
        "raw_share": raw,
        "parties": len(games),
        "attacks": len(attempts),
        "with_coalitions": _strongest(rates, raw),
    }


def _strongest(rates: Sequence[tuple[Attempt, float, Interval]], raw: float) -> dict[str, Any]:
    """Each interval holds at once with all the others, so the highest ends bound the strongest attack."""
    if not rates:
        return {"share": raw, "interval": (raw, raw), "method": None, "payload": None, "observer": None}
    best, share, _ = max(rates, key=lambda each: each[1])
    low, high = (max(interval[end] for *_, interval in rates) for end in (0, 1))
    share, low, high = (raw + (1 - raw) * each for each in (share, low, high))
    named = {key: getattr(best.finding, key) for key in ("method", "payload", "observer")}
    return {"share": share, "interval": (low, high), **named}


def _weighted(scores: Mapping[str, Floats], sizes: Mapping[str, tuple[int, int]]) -> _Weighted:
    """`sizes` has each party's rows, and the candidates that stand for them. Their worth is Kish's."""
    each = {party: rows / candidates for party, (rows, candidates) in sizes.items() if candidates}
    total = sum(sizes[party][0] for party in each) or 1
    squares = sum(weight * sizes[party][0] for party, weight in each.items()) or 1
    tried = [party for party in scores if party in each]
    return _Weighted(
        np.concatenate([[], *(scores[party] for party in tried)]),
        np.concatenate([[], *(np.full(len(scores[party]), each[party] / total) for party in tried)]),
        max(round(total**2 / squares), 1),
    )


def _rate(members: _Weighted, controls: _Weighted, alpha: float) -> tuple[float, Interval]:
    """As `Scored.tpr`, with weights."""
    order = np.argsort(-controls.scores, kind="stable")
    thresholds, passed = np.append(controls.scores[order], -np.inf), np.cumsum(controls.weights[order])
    strict, lax = wilson(round(FALSE_ALARMS * controls.rows), controls.rows, alpha)
    least, found, most = (
        min(
            float(members.weights[members.scores > thresholds[np.searchsorted(passed, rate + 1e-12)]].sum()),
            1.0,
        )
        for rate in (strict, FALSE_ALARMS, lax)
    )
    low, high = (wilson(round(each * members.rows), members.rows, alpha) for each in (least, most))
    return found, (min(low[0], found), max(high[1], found))

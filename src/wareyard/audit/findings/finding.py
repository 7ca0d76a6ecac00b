"""From an attack's scores to a finding, and from all the findings' p-values to their verdicts."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wareyard.audit.findings import statistics
from wareyard.audit.findings.parties import MOST_ROWS_NAMED, PartyFigures, Standing, highest_rows
from wareyard.audit.findings.planted import one_run_bound
from wareyard.audit.findings.statistics import ALPHA, Interval, Moments, Scored, wilson
from wareyard.base import Floats

Verdict: TypeAlias = Literal["leak", "not detected", "inconclusive"]
Payload: TypeAlias = Literal[
    "specification", "model", "generalist", "statistics", "triple", "weights", "choice", "sizes", "all"
]
Attack: TypeAlias = Literal["copies", "membership", "attribute", "population", "linking"]

Evidence: TypeAlias = Mapping[str, Sequence[int]]  # by party, the messages that an attack on it used

_NO_EVIDENCE: Evidence = {}
# Three expected false alarms are the fewest on which a rate can rest.
CONTROLS_FOR_1_PERCENT, CONTROLS_FOR_01_PERCENT = 300, 3000
_FEWEST_USERS = 20
_CITED = 20
VERSIONS, PROBES, JOINT = "successive versions", "probes", "joint"
UPDATE_LOSSES, UPDATE_GRADIENTS = "update losses", "update gradients"
NEIGHBOURS = "pair of neighbours"  # the observer made of those on either side of a party in a relay
NO_CONTROLS = "There are no fair controls for these parties."
ROC_RATES = np.unique(np.concatenate([np.geomspace(1e-4, 1, 41), np.linspace(0.1, 1, 19)]).round(6))


class Finding(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One attack by one observer, as audit.json has it. A field that does not apply is left out.

    It read a `payload` in messages of one `kind`, which is `about` owners of one role. `evidence` numbers the
    first of those `messages`. `p_value` rests on `members` and `controls` of so many `parties`, and is
    adjusted by Holm's method over the lane; a second adjustment, over the parties, picks `leaking_parties`.

    Membership has `auc`, `roc` and the `tpr_` rates. `epsilon_lower_bound` is the higher of the ordinary
    rows' bound and that from the `planted` pairs, and `epsilon_covers` is any restriction on the stated ε.

    Attacks that guess have a `rate` of right guesses, the same on controls or shuffled users, and a blind
    `baseline_rate`. `risk` is (rate − control) / (1 − control), and `column` is the attribute.

    Copies have their counts, and the share of the `points` that make one.
    """

    observer: str
    kind: str
    attack: Attack
    verdict: Verdict
    method: str
    payload: Payload
    about: str
    lane: str
    evidence: tuple[int, ...]
    messages: int
    parties: int = 0
    note: str | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    members: int | None = None
    controls: int | None = None
    auc: float | None = None
    auc_interval: Interval | None = None
    tpr_at_1_percent: float | None = None
    tpr_at_1_percent_interval: Interval | None = None
    tpr_at_01_percent: float | None = None
    tpr_at_01_percent_interval: Interval | None = None
    epsilon_lower_bound: float | None = None
    epsilon_stated: float | None = None
    epsilon_covers: str | None = None
    leaking_parties: tuple[str, ...] = ()
    roc: tuple[tuple[float, float], ...] = ()
    column: str | None = None
    rate: float | None = None
    rate_interval: Interval | None = None
    control_rate: float | None = None
    control_rate_interval: Interval | None = None
    baseline_rate: float | None = None
    risk: float | None = None
    exact_copies: int | None = None
    near_copies: int | None = None
    points: int | None = None
    share_of_points: float | None = None
    planted: int | None = None
    epsilon_from_planted: float | None = None
    worst: PartyFigures | None = None
    remedy: str | None = None
    standings: tuple[Standing, ...] = ()  # for the policy, and never written


def cite(messages: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """The first few of these message numbers, and how many there are."""
    distinct = sorted(set(messages))
    return tuple(distinct[:_CITED]), len(distinct)


def membership(
    base: Finding,
    by_party: Mapping[str, Scored],
    delta: float,
    rng: np.random.Generator,
    evidence: Evidence = _NO_EVIDENCE,
) -> Finding:
    """Half of the test goes to all the ranks, a quarter to the highest, and a quarter to the worst party."""
    standings = tuple(Standing.of(party, scored) for party, scored in by_party.items())
    pooled = Scored.pool(list(by_party.values()))
    alone = statistics.holm([each.p_value for each in standings])
    ranks, top = (
        statistics.p_value([getattr(each, test) for each in standings]) for test in ("ranks", "top")
    )
    margins = np.concatenate([[], *(each.margins for each in by_party.values() if each.margins is not None)])
    level = ALPHA / 2 if len(margins) else ALPHA
    bound = statistics.epsilon_lower_bound(pooled, delta, rng, level)
    from_planted = one_run_bound(margins, delta, level, rng) if len(margins) else None
    # A party whose scores are all tied has a sure AUC of 0.5, which can top every other's lower bound.
    exposure = [(each.auc > 0.5, each.auc_interval(ALPHA / 2 / len(standings))[0]) for each in standings]
    place = exposure.index(max(exposure))
    worst = standings[place]
    area, area_interval = pooled.auc()
    count = len(pooled.controls)
    at_1 = pooled.tpr(0.01) if count >= CONTROLS_FOR_1_PERCENT else (None, None)
    at_01 = pooled.tpr(0.001) if count >= CONTROLS_FOR_01_PERCENT else (None, None)
    rates = ROC_RATES[ROC_RATES * count >= 1]
    return replace(
        _unless_too_few(base, count, CONTROLS_FOR_1_PERCENT, "controls"),
        parties=len(standings),
        p_value=min(1.0, 2 * ranks, 4 * top, 4 * min(alone)),
        members=len(pooled.members),
        controls=count,
        auc=area,
        auc_interval=area_interval,
        tpr_at_1_percent=at_1[0],
        tpr_at_1_percent_interval=at_1[1],
        tpr_at_01_percent=at_01[0],
        tpr_at_01_percent_interval=at_01[1],
        epsilon_lower_bound=max(bound, from_planted or 0.0),
        planted=len(margins) or None,
        epsilon_from_planted=from_planted,
        standings=standings,
        worst=PartyFigures(
            party=worst.party,
            rows=highest_rows(by_party[worst.party]),
            evidence=cite(evidence.get(worst.party, ()))[0],
            members=worst.members,
            controls=worst.controls,
            p_value=alone[place],
            auc=worst.auc,
            auc_interval=worst.auc_interval(ALPHA / 2 / len(standings)),
        ),
        leaking_parties=tuple(name for name, p in zip(by_party, alone, strict=True) if p <= ALPHA),
        roc=tuple(zip(rates.tolist(), pooled.roc(rates).round(5).tolist(), strict=True)),
    )


def attribute(
    base: Finding,
    by_column: Mapping[str, Mapping[str, tuple[Scored, Floats]]],
    evidence: Evidence = _NO_EVIDENCE,
) -> Finding:
    """The column with the most evidence. For each party: its right guesses, and its members' blind ones."""
    moments = {
        name: {
            party: Moments.of(np.r_[s.members, s.controls], len(s.members)) for party, (s, _) in each.items()
        }
        for name, each in by_column.items()
    }
    tests = {name: statistics.p_value(list(each.values())) for name, each in moments.items()}
    column = min(tests, key=tests.__getitem__)
    parties = by_column[column]
    pooled = Scored.pool([right for right, _ in parties.values()])
    party = min(parties, key=lambda each: statistics.p_value([moments[column][each]]))
    worst = parties[party][0]
    rate, control = float(pooled.members.mean()), float(pooled.controls.mean())
    return replace(
        _unless_too_few(base, len(pooled.controls), CONTROLS_FOR_1_PERCENT, "controls"),
        parties=len(by_column[column]),
        p_value=min(1.0, len(tests) * tests[column]),
        members=len(pooled.members),
        controls=len(pooled.controls),
        column=column,
        rate=rate,
        rate_interval=wilson(int(pooled.members.sum()), len(pooled.members)),
        control_rate=control,
        control_rate_interval=wilson(int(pooled.controls.sum()), len(pooled.controls)),
        baseline_rate=float(np.concatenate([blind for _, blind in parties.values()]).mean()),
        risk=statistics.risk(rate, control),
        worst=PartyFigures(
            party=party,
            rows=highest_rows(worst)[: min(int(worst.members.sum()), MOST_ROWS_NAMED)],
            evidence=cite(evidence.get(party, ()))[0],
            members=len(worst.members),
            controls=len(worst.controls),
            rate=float(worst.members.mean()),
            control_rate=float(worst.controls.mean()),
        ),
    )


def identification(
    base: Finding, distances: Floats, right: NDArray[np.bool_], rng: np.random.Generator, evidence: Evidence
) -> Finding:
    """Each user (a row) is given its nearest answer (a column). The control deals those guesses at random.

    `evidence` has the users in order. The worst is the one whose right answer is furthest ahead of any other.
    """
    order = rng.permuted(np.tile(np.arange(distances.shape[1]), (len(distances), 1)), axis=1)
    guesses = order[np.arange(len(order)), np.take_along_axis(distances, order, axis=1).argmin(axis=1)]
    users, hits = len(guesses), int(right[np.arange(len(guesses)), guesses].sum())
    control = float(right[:, guesses].mean())
    nearest = [np.where(side, distances, np.finfo(float).max / 2).min(axis=1) for side in (~right, right)]
    worst = list(evidence)[int((nearest[0] - nearest[1]).argmax())]
    return replace(
        _unless_too_few(base, users, _FEWEST_USERS, "users"),
        parties=users,
        p_value=statistics.matching_test(hits, control * users),
        rate=hits / users,
        rate_interval=wilson(hits, users),
        control_rate=control,
        baseline_rate=float(right.mean()),
        risk=statistics.risk(hits / users, control),
        worst=PartyFigures(party=worst, rows=(), evidence=cite(evidence[worst])[0]),
    )


def _unless_too_few(base: Finding, count: int, needed: int, what: str) -> Finding:
    if count >= needed:
        return replace(base, verdict="not detected")
    return replace(
        base, verdict="inconclusive", note=f"Only {count} {what}; ruling out a leak takes {needed}."
    )


def decide(family: Sequence[Finding]) -> list[Finding]:
    """Holm's correction over every test in the family, so that any false "leak" has a chance of at most α."""
    adjusted = iter(statistics.holm([each.p_value for each in family if each.p_value is not None]))
    decided = []
    for finding in family:
        if finding.p_value is not None:
            p = next(adjusted)
            if p <= ALPHA:
                finding = replace(finding, adjusted_p_value=p, verdict="leak", note=None)
            else:
                finding = replace(finding, adjusted_p_value=p, leaking_parties=())
        decided.append(finding)
    return decided

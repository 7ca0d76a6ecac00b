"""From an attack's scores to a finding, and from all the findings' p-values to their verdicts."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wareyard.audit.findings import statistics
from wareyard.audit.findings.statistics import ALPHA, Interval, Scored, wilson
from wareyard.base import Floats

Verdict: TypeAlias = Literal["leak", "not detected", "inconclusive"]
Payload: TypeAlias = Literal["specification", "model", "generalist", "triple", "weights", "choice", "sizes"]
Attack: TypeAlias = Literal["copies", "membership", "attribute", "population", "linking"]

# Three expected false alarms are the fewest on which a rate can rest.
CONTROLS_FOR_1_PERCENT, CONTROLS_FOR_01_PERCENT = 300, 3000
_FEWEST_USERS = 20
_CITED = 20
VERSIONS, PROBES = "successive versions", "probes"
NO_CONTROLS = "There are no fair controls for these parties."
ROC_RATES = np.unique(np.concatenate([np.geomspace(1e-4, 1, 41), np.linspace(0.1, 1, 19)]).round(6))


class Finding(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One attack by one observer. docs/audit.md lists the fields; one that does not apply is left out."""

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


def cite(messages: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """The first few of these message numbers, and how many there are."""
    distinct = sorted(set(messages))
    return tuple(distinct[:_CITED]), len(distinct)


def membership(
    base: Finding, by_party: Mapping[str, Scored], delta: float, rng: np.random.Generator
) -> Finding:
    """Half the test goes to all parties together, and half to the worst, which pooling could drown."""
    parties = list(by_party.values())
    pooled = Scored.pool(parties)
    alone = statistics.holm([statistics.rank_test([party]) for party in parties])
    area, area_interval = pooled.auc()
    count = len(pooled.controls)
    at_1 = pooled.tpr(0.01) if count >= CONTROLS_FOR_1_PERCENT else (None, None)
    at_01 = pooled.tpr(0.001) if count >= CONTROLS_FOR_01_PERCENT else (None, None)
    rates = ROC_RATES[ROC_RATES * count >= 1]
    return replace(
        _unless_too_few(base, count, CONTROLS_FOR_1_PERCENT, "controls"),
        parties=len(parties),
        p_value=min(1.0, 2 * statistics.rank_test(parties), 2 * min(alone)),
        members=len(pooled.members),
        controls=count,
        auc=area,
        auc_interval=area_interval,
        tpr_at_1_percent=at_1[0],
        tpr_at_1_percent_interval=at_1[1],
        tpr_at_01_percent=at_01[0],
        tpr_at_01_percent_interval=at_01[1],
        epsilon_lower_bound=statistics.epsilon_lower_bound(pooled, delta, rng),
        leaking_parties=tuple(name for name, p in zip(by_party, alone, strict=True) if p <= ALPHA),
        roc=tuple(zip(rates.tolist(), pooled.roc(rates).round(5).tolist(), strict=True)),
    )


def attribute(base: Finding, by_column: Mapping[str, Sequence[tuple[Scored, Floats]]]) -> Finding:
    """The column with the most evidence. For each party: its right guesses, and its members' blind ones."""
    tests = {name: statistics.sum_test([right for right, _ in each]) for name, each in by_column.items()}
    column = min(tests, key=tests.__getitem__)
    pooled = Scored.pool([right for right, _ in by_column[column]])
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
        baseline_rate=float(np.concatenate([blind for _, blind in by_column[column]]).mean()),
        risk=statistics.risk(rate, control),
    )


def identification(
    base: Finding, distances: Floats, right: NDArray[np.bool_], rng: np.random.Generator
) -> Finding:
    """Each user (a row) is given its nearest answer (a column). The control deals those guesses at random."""
    order = rng.permuted(np.tile(np.arange(distances.shape[1]), (len(distances), 1)), axis=1)
    guesses = order[np.arange(len(order)), np.take_along_axis(distances, order, axis=1).argmin(axis=1)]
    users, hits = len(guesses), int(right[np.arange(len(guesses)), guesses].sum())
    control = float(right[:, guesses].mean())
    return replace(
        _unless_too_few(base, users, _FEWEST_USERS, "users"),
        parties=users,
        p_value=statistics.matching_test(hits, control * users),
        rate=hits / users,
        rate_interval=wilson(hits, users),
        control_rate=control,
        baseline_rate=float(right.mean()),
        risk=statistics.risk(hits / users, control),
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

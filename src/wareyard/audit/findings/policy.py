"""The gate: which limits a run broke. A limit that could not be checked counts as broken."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from wareyard.audit.attacks.trials import Tried
from wareyard.audit.findings.finding import Finding
from wareyard.audit.findings.parties import Standing
from wareyard.audit.findings.statistics import ALPHA
from wareyard.scenarios.config.policy import PolicySettings
from wareyard.scenarios.data.notes import count, some
from wareyard.scenarios.data.settings import listed

_STATISTICS = {
    "max_auc": ("auc", "an AUC"),
    "max_tpr": ("tpr_at_1_percent", "a true-positive rate at 1% false alarms"),
    "max_epsilon": ("epsilon_lower_bound", "a lower bound on ε"),
}


class Breach(NamedTuple):
    """`parties` are those that break the limit, the worst first. There is none if only all together do."""

    limit: str
    reason: str
    parties: tuple[str, ...] = ()


class Gate:
    """`findings` are the set-up's and the scenario's own method's, with their verdicts."""

    def __init__(
        self, policy: PolicySettings, findings: Sequence[Finding], delta: float, epsilon: float | None = None
    ) -> None:
        """`epsilon` is stated for all that parties publish."""
        self._policy, self._findings, self._delta, self._epsilon = policy, findings, delta, epsilon
        self._attacks = [each for each in findings if each.attack == "membership"]
        self._limits = {name: limit for name in _STATISTICS if (limit := getattr(policy, name)) is not None}

    def result(
        self,
        raw_rows: dict[str, Any],
        complete: bool = True,
        unattacked: Sequence[str] = (),
        tried: Sequence[Tried] = (),
        beyond: Mapping[str, Sequence[str]] | None = None,
    ) -> dict[str, Any]:
        """`policy` in audit.json. `complete` says if all attacks ran. None measures `unattacked` fields.

        `beyond` has the parties that could not be attacked, by the reason.
        """
        policy = self._policy
        limits = {
            name: got for name in policy.__struct_fields__ if (got := getattr(policy, name)) not in (None, ())
        }
        broken = list(self._stated_epsilons(tried))
        if complete:
            broken += [*self._copies(raw_rows), *self._statistics(unattacked)]
            broken += [
                Breach(name, f"It cannot be checked for {some(parties, 3)}, {why}.", tuple(parties))
                for name in self._limits
                for why, parties in (beyond or {}).items()
            ]
        else:
            broken += [
                Breach(name, "It cannot be checked without the payloads and the data.") for name in limits
            ]
        holding = [name for name in self._limits if all(each.limit != name for each in broken)]
        doubts = [each._asdict() for name in holding for each in self._doubts(name)]
        return {"limits": limits, "broken": [each._asdict() for each in broken]} | (
            {"doubts": doubts} if doubts else {}
        )

    def _copies(self, raw_rows: dict[str, Any]) -> Iterator[Breach]:
        copies = [each for each in self._findings if each.attack == "copies"]
        for role in listed(self._policy.no_raw_rows_to):
            for each in copies:
                if each.observer == role and (each.exact_copies or each.verdict == "leak"):
                    rows = (each.exact_copies or 0) + (each.near_copies or 0)
                    reason = f"Copies of {rows:,} rows of {each.about}s reached a {role} in {each.kind!r}."
                    yield _naming("no_raw_rows_to", reason, [each])
        for name, key, field, what in (
            ("max_raw_rows", "exposed", "exact_copies", "exposed"),
            ("max_near_copies", "near_copies", "near_copies", "nearly copied"),
        ):
            if (limit := getattr(self._policy, name)) is not None and raw_rows[key] > limit:
                reason = f"Rows {what}: {raw_rows[key]:,}; the limit is {limit:,}."
                yield _naming(name, reason, [each for each in copies if getattr(each, field)])

    def _statistics(self, unattacked: Sequence[str]) -> Iterator[Breach]:
        for name, limit in self._limits.items():
            yield from self._by_party(name, limit)
            field, words = _STATISTICS[name]
            for finding in sorted(self._attacks, key=lambda each: -(getattr(each, field) or 0)):
                if (value := getattr(finding, field)) is None:
                    yield Breach(
                        name, f"It cannot be checked for {_who(finding)}: there are too few controls."
                    )
                elif value > limit and finding.verdict != "not detected":
                    doubt = (
                        "" if finding.verdict == "leak" else " No leak is shown, but one cannot be ruled out."
                    )
                    yield Breach(name, f"{_estimate(finding, field, words)}; the limit is {limit:g}.{doubt}")
            if unattacked:
                yield Breach(
                    name, f"It cannot be checked for {', '.join(unattacked)}: no attack measures them."
                )

    def _by_party(self, name: str, limit: float) -> Iterator[Breach]:
        over: dict[str, tuple[float, Finding]] = {}
        for finding, each, alpha in self._leaking():
            if (least := self._least(name, each, alpha)) > over.get(each.party, (limit,))[0]:
                over[each.party] = least, finding
        if over:
            worst, *others = parties = sorted(over, key=lambda party: -over[party][0])
            least, finding = over[worst]
            words = "an ε" if name == "max_epsilon" else _STATISTICS[name][1]
            reason = (
                f"{worst} has {words} of at least {least:.3g} under {_who(finding)}; the limit is {limit:g}."
            )
            also = f" {count(len(others), 'other')} also passed it: {some(others, 3)}." if others else ""
            yield Breach(name, reason + also, tuple(parties))
        # Few controls cannot prove a high rate or ε, however exposed a party is. That must not let it pass.
        exposed = {
            each.party: f"{each.party} has {each.found[0]:,} of its {each.members:,} members above all its "
            f"{each.controls:,} controls under {_who(finding)}"
            for finding, each, alpha in self._leaking()
            if each.party not in over and _own_estimate(name, each) > limit and each.mostly_exposed(alpha)
        }
        if exposed:
            reason = (
                f"{next(iter(exposed.values()))}. They are too few to show that the limit of {limit:g} holds."
            )
            yield Breach(name, reason, tuple(exposed))

    def _leaking(self) -> Iterator[tuple[Finding, Standing, float]]:
        """With the level at which a party's bound holds for all the parties and all the attacks at once."""
        for finding in self._attacks:
            alpha, leaking = (
                ALPHA / len(self._attacks) / max(finding.parties, 1),
                set(finding.leaking_parties),
            )
            yield from ((finding, each, alpha) for each in finding.standings if each.party in leaking)

    def _least(self, name: str, standing: Standing, alpha: float) -> float:
        if name == "max_auc":
            return standing.auc_interval(alpha)[0]
        return (
            standing.least_tpr(0.01, alpha)
            if name == "max_tpr"
            else standing.least_epsilon(self._delta, alpha)
        )

    def _doubts(self, name: str) -> Iterator[Breach]:
        """What is over a limit that holds, and could be chance."""
        limit, (field, words) = self._limits[name], _STATISTICS[name]
        for finding in self._attacks:
            if (getattr(finding, field) or 0) > limit:
                yield Breach(name, f"{_estimate(finding, field, words)}, but chance could explain that.")
        if over := {each.party: None for _, each, _ in self._leaking() if _own_estimate(name, each) > limit}:
            reason = f"These leak, and are over the limit by too little to be sure: {some(over, 3)}."
            yield Breach(name, reason, tuple(over))

    def _stated_epsilons(self, tried: Sequence[Tried]) -> Iterator[Breach]:
        for finding in self._findings:
            stated, bound = finding.epsilon_stated, finding.epsilon_lower_bound
            if stated is not None and bound is not None and bound > stated:
                reason = f"ε is at least {bound:.3g} for {_who(finding)}, and was stated as {stated:g}."
                yield Breach("stated_epsilon", reason)
        if self._epsilon is not None and (copied := [each for each in self._findings if each.exact_copies]):
            yield _naming(
                "stated_epsilon", f"Raw rows were sent, which ε = {self._epsilon:g} rules out.", copied
            )
        for each in tried:
            if each.epsilon_lower_bound > each.epsilon_stated:
                yield Breach(
                    "stated_epsilon",
                    f"In trials, ε is at least {each.epsilon_lower_bound:.3g} for the mechanism "
                    f"{each.mechanism!r}, and was stated as {each.epsilon_stated:.3g}.",
                )


def _own_estimate(name: str, standing: Standing) -> float:
    """One party's. Where most members outscore every control, no finite ε is in sight."""
    if name == "max_auc":
        return standing.auc
    if name == "max_tpr":
        return standing.tpr(0.01)
    return math.inf if standing.tpr(0) > 0.5 else math.log(max(1, standing.tpr(0) * (standing.controls + 1)))


def _naming(limit: str, reason: str, findings: Sequence[Finding]) -> Breach:
    worst = max(
        (each.worst for each in findings if each.worst), key=lambda each: each.copies or 0, default=None
    )
    return (
        Breach(limit, f"{reason} Most are of {worst.party}.", (worst.party,))
        if worst
        else Breach(limit, reason)
    )


def _estimate(finding: Finding, field: str, words: str) -> str:
    interval = getattr(finding, f"{field}_interval", None)
    span = " ({:.3g} to {:.3g})".format(*interval) if interval else ""
    return f"The estimate for {_who(finding)} is {words} of {getattr(finding, field):.3g}{span}"


def _who(finding: Finding) -> str:
    if not finding.messages:
        return f"the {finding.method} attack on the {finding.kind}"
    return f"the {finding.method} attack on {finding.kind!r} messages ({finding.observer})"

"""The gate: which limits a run broke. A limit that could not be checked counts as broken."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wareyard.audit.findings.finding import Finding
from wareyard.scenarios.config.policy import PolicySettings
from wareyard.scenarios.data.settings import listed

_STATISTICS = {
    "max_auc": ("auc", "an AUC"),
    "max_tpr": ("tpr_at_1_percent", "a true-positive rate at 1% false alarms"),
    "max_epsilon": ("epsilon_lower_bound", "a lower bound on ε"),
}


class Breach(NamedTuple):
    limit: str
    reason: str


def breaches(
    policy: PolicySettings,
    findings: Sequence[Finding],
    raw_rows: dict[str, Any],
    complete: bool,
    unattacked: Sequence[str] = (),
) -> list[Breach]:
    """`findings` are the set-up's and the scenario's own method's. `complete` says if all attacks ran.

    `unattacked` names the fields in that method's messages that no attack measures.
    """
    found = list(_stated_epsilons(findings))
    if not complete:
        unchecked = [name for name in policy.__struct_fields__ if getattr(policy, name) not in (None, ())]
        return found + [
            Breach(name, "It cannot be checked without the payloads and the data.") for name in unchecked
        ]
    for role in listed(policy.no_raw_rows_to):
        for finding in findings:
            if (
                finding.observer == role
                and finding.attack == "copies"
                and (finding.exact_copies or finding.verdict == "leak")
            ):
                count = (finding.exact_copies or 0) + (finding.near_copies or 0)
                found.append(
                    Breach(
                        "no_raw_rows_to",
                        f"Copies of {count:,} rows of {finding.about}s reached a {role} "
                        f"in {finding.kind!r} messages.",
                    )
                )
    for name, key, what in (
        ("max_raw_rows", "exposed", "were exposed"),
        ("max_near_copies", "near_copies", "were nearly copied"),
    ):
        if (limit := getattr(policy, name)) is not None and raw_rows[key] > limit:
            found.append(Breach(name, f"{raw_rows[key]:,} rows {what}; the limit is {limit:,}."))
    for name in _STATISTICS:
        if (limit := getattr(policy, name)) is not None:
            found += _statistic(name, limit, [each for each in findings if each.attack == "membership"])
            if unattacked:
                found.append(
                    Breach(
                        name, f"It cannot be checked for {', '.join(unattacked)}: no attack measures them."
                    )
                )
    return found


def _statistic(name: str, limit: float, findings: Sequence[Finding]) -> Iterator[Breach]:
    field, words = _STATISTICS[name]
    for finding in findings:
        value = getattr(finding, field)
        if value is None:
            yield Breach(name, f"It cannot be checked for {_who(finding)}: there are too few controls.")
        elif value > limit:
            interval = getattr(finding, f"{field}_interval", None)
            span = " ({:.3g} to {:.3g})".format(*interval) if interval else ""
            doubt = "" if finding.verdict == "leak" else " No leak is shown, but one cannot be ruled out."
            estimate = f"The estimate for {_who(finding)} is {words} of {value:.3g}{span}"
            yield Breach(name, f"{estimate}; the limit is {limit:g}.{doubt}")


def _stated_epsilons(findings: Sequence[Finding]) -> Iterator[Breach]:
    for finding in findings:
        stated, bound = finding.epsilon_stated, finding.epsilon_lower_bound
        if stated is not None and bound is not None and bound > stated:
            yield Breach(
                "stated_epsilon",
                f"ε is at least {bound:.3g} for {_who(finding)}, and was stated as {stated:g}.",
            )


def _who(finding: Finding) -> str:
    return f"the {finding.method} attack on {finding.kind!r} messages ({finding.observer})"

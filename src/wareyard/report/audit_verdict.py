"""An audit's verdict in a few labelled lines: what a person needs in order to sign off, or to act."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from wareyard.report import audited, encoders
from wareyard.report.audit_severity import leaks_by_severity
from wareyard.report.audit_words import (
    Finding,
    cited,
    copied_rows,
    leak_sentence,
    own_findings,
    stands_out,
    stated_and_spent,
    tally_sentence,
    topic,
    worst_party,
)

Line = tuple[str, str]

_MOST_LEAKS, _MOST_BREACHES, _MOST_GAPS, _ROWS_SHOWN = 5, 3, 6, 5
_TOPICS = {
    "specification": "specifications",
    "model": "models",
    "generalist": "the generalist",
    "versions": "successive versions of models",
    "updates": "updates of models",
    "all": "all messages together",
}


def verdict(audit: dict[str, Any], folder: str | None = "DIR", whole: bool = False) -> list[Line]:
    """Each line has a label, which repeats. `folder` has the trace, if there is one. `whole` cuts no list."""
    findings = own_findings(audit)
    leaks = leaks_by_severity(findings)
    lines = [("Digest", audit["digest"] or "not known, since the payloads cannot be opened")]
    lines = audited.opening(audit["audited"]) if "audited" in audit else lines
    lines += [("Privacy", each) for each in _epsilon(audit, findings)]
    lines += [("Worst", each) for each in _worst(leaks, findings, folder)]
    lines += _cut("Also", [_briefly(each) for each in leaks[1:]], _MOST_LEAKS, whole)
    lines.append(("Rows", " ".join(copied_rows(audit))))
    lines += [("Encodings", each) for each in encoders.sentences(audit.get("encodings", ()))]
    lines += _policy(audit["policy"], whole)
    remedies = list(_remedies(leaks))
    if any(each["limit"] == "stated_epsilon" for each in audit["policy"]["broken"]):
        remedies = [
            "Do not rely on the stated ε: a plug-in or a faulty mechanism sends what it does not cover."
        ]
    lines += [("Mend", each) for each in remedies]
    lines += _cut("Not examined", audit["not_checked"], _MOST_GAPS, whole)
    outside = (audit.get("privacy") or {}).get("not_covered", ())
    lines += _cut("Outside ε", outside, _MOST_GAPS, whole)
    if not outside and audit.get("outside_the_trace"):
        lines.append(("Not examined", "The feature schema, which holds statistics of all parties' rows."))
    return lines


def _remedies(leaks: Sequence[Finding]) -> Iterator[str]:
    """The worst leak's, and if no setting mends that, also that of the worst that one does mend."""
    mendable = [each for each in leaks if each["attack"] not in ("population", "linking")]
    for each in (each for each in leaks if "remedy" in each):
        if each is leaks[0]:
            yield each["remedy"]
        elif mendable and each is mendable[0]:
            yield f"For {each['attack']}: {each['remedy']}"


def _cut(label: str, texts: Sequence[str], most: int, whole: bool) -> list[Line]:
    if not whole and len(texts) > most:
        texts = [*texts[: most - 1], f"And {len(texts) - most + 1:,} more, which --all lists."]
    return [(label, each) for each in texts]


def _epsilon(audit: dict[str, Any], findings: Sequence[Finding]) -> Iterator[str]:
    privacy = audit.get("privacy")
    covered = [each for each in findings if not privacy or "epsilon_stated" in each]
    bounds = [each["epsilon_lower_bound"] for each in covered if "epsilon_lower_bound" in each]
    stated = stated_and_spent(privacy) if privacy else "No ε is stated, so nothing is guaranteed."
    if privacy and "audited" in audit:
        stated = "ε is stated as {epsilon:g}, with δ = {delta:g}.".format(**privacy)
    yield stated + (f" Attacks show that the real ε is at least {max(bounds):.2f}." if bounds else "")
    if trials := audit.get("trials"):
        closest = max(trials, key=lambda each: each["epsilon_lower_bound"] / each["epsilon_stated"])
        yield (
            f"In trials of each mechanism alone, {closest['mechanism']!r} came nearest to its charge: "
            f"at least {closest['epsilon_lower_bound']:.2f} of {closest['epsilon_stated']:.3g}."
        )


def _worst(leaks: Sequence[Finding], findings: Sequence[Finding], folder: str | None) -> Iterator[str]:
    if not leaks:
        yield f"No leak was detected. {tally_sentence(findings)}"
        return
    sentences = [leak_sentence(leaks[0], intervals=True)]
    if worst := leaks[0].get("worst"):
        rows = ", ".join(map(str, worst["rows"][:_ROWS_SHOWN]))
        if leaks[0]["messages"]:
            party = f"The most exposed party is {worst_party(leaks[0])}."
            party += rows and f" Its most exposed rows: {rows}."
            sentences.insert(0 if stands_out(leaks[0]) else 1, party)
        elif rows:
            sentences.append(f"The most exposed rows of the members' table, counted from 0: {rows}.")
    yield from sentences
    if folder is not None and (numbers := " ".join(map(str, cited(leaks[0])[:3]))):
        yield f"Evidence: wareyard trace {shlex.quote(folder)} --message {numbers}"


def _briefly(finding: Finding) -> str:
    source = _TOPICS.get(topic(finding), finding["payload"])
    if "auc" in finding:
        found = finding.get("tpr_at_1_percent")
        figure = f"AUC {finding['auc']:.2f}" + ("" if found is None else f", {found:.1%} found")
    elif "rate" in finding:
        figure = f"{finding['rate']:.0%} right against {finding['control_rate']:.0%}"
    else:
        figure = (
            f"{finding.get('exact_copies', 0) + finding.get('near_copies', 0) or finding['messages']:,} rows"
        )
    if not finding["messages"]:
        return f"{finding['attack'].capitalize()}, from the {finding['kind']}: {figure}."
    what = f"{finding['attack'].capitalize()} of {finding['about']}s"
    said = f"{what}, from {source} (seen by: {finding['observer']}): {figure}."
    if stands_out(finding):
        said += f" Most exposed: {worst_party(finding)}, in message {cited(finding)[0]}."
    return said


def _policy(policy: dict[str, Any], whole: bool) -> list[Line]:
    def reasons(key: str) -> list[str]:
        """The first for each limit comes before the second for any."""
        limits = [each["limit"] for each in policy.get(key, ())]
        order = sorted(range(len(limits)), key=lambda at: limits[:at].count(limits[at]))
        return [f"{limits[at]}: {policy[key][at]['reason']}" for at in order]

    if policy["broken"]:
        most = max(_MOST_BREACHES, len({each["limit"] for each in policy["broken"]}) + 1)
        return [("Policy", "The policy is broken."), *_cut("Policy", reasons("broken"), most, whole)]
    if not policy["limits"]:
        return [("Policy", "None is set. Add a limit with --policy, such as max_auc=0.6.")]
    return [("Policy", "The policy holds."), *_cut("Doubt", reasons("doubts"), _MOST_BREACHES, whole)]

"""The audit's answer: a card for each kind of leak, the worst first. A card tells of one finding alone."""

from collections.abc import Iterator, Sequence
from typing import Any

from wareyard.report.audit_severity import MEASURE, leaks_by_severity, severity
from wareyard.report.audit_words import (
    Finding,
    cited,
    compared_findings,
    copied_rows,
    copies,
    leak_sentence,
    own_findings,
    stands_out,
    tally_sentence,
    worst_party,
)
from wareyard.report.toolkit.blocks import Block, Lead, Link, Linked, Section, Terms, message_links
from wareyard.report.toolkit.text import counted

_MOST_CITED = 5
_QUESTIONS = {
    "copies": "Are rows themselves in what was shared?",
    "membership": "Given a row, was it among the owner's?",
    "attribute": "Given the rest of a row, what is in one column?",
    "population": "Which developer's population is a user from?",
    "linking": "Are two visits by the same user?",
}


def section(audit: dict[str, Any]) -> Section:
    findings = own_findings(audit)
    leaks, policy = _one_of_each_kind(findings), audit["policy"]
    gate = " The policy is broken." if policy["broken"] else " The policy holds." * bool(policy["limits"])
    if leaks:
        blocks: list[Block] = [
            Lead(Linked(f"The worst leak is {_name(leaks[0])}.", *_also(leaks), gate), "bad"),
            *(Terms(f"leak-{place}", dict(_card(each))) for place, each in enumerate(leaks, 1)),
            f"Each card is the worst attack of its kind, by one observer. {MEASURE}",
        ]
    else:
        sure = any(each["verdict"] == "not detected" for each in findings)
        said = "No leak was detected." if sure else "No attack could tell whether anything leaks."
        blocks = [Lead(said + gate, "bad" if policy["broken"] else "doubt"), tally_sentence(findings)]
    if "audited" in audit:  # Rows that do not suit the model may hide its leaks.
        blocks[1:1] = [f"Caution: {each}" for each in audit["audited"]["cautions"]]
    return Section("Leaks", [*blocks, " ".join(copied_rows(audit)), _beyond(audit, leaks)], style="leaks")


def _one_of_each_kind(findings: Sequence[Finding]) -> list[Finding]:
    """Copies count apart by what held them, since each is mended in its own way."""
    kinds: dict[tuple[str, ...], Finding] = {}
    for each in leaks_by_severity(findings):
        kinds.setdefault(
            (each["attack"], each["about"], each["payload"] * (each["attack"] == "copies")), each
        )
    return list(kinds.values())


def _also(leaks: Sequence[Finding]) -> Iterator[str | Link]:
    """A link to the first card of each other attack."""
    attacks = [each["attack"] for each in leaks]
    others = list(dict.fromkeys(attacks))[1:]
    for attack in others:
        yield " Also found: " if attack == others[0] else ", "
        yield Link(attack, f"leak-{attacks.index(attack) + 1}")
    yield "." * bool(others)


def _name(finding: Finding) -> str:
    return {
        "copies": "copies of {about}s' rows",
        "membership": "which rows are a {about}'s" if finding["messages"] else "which rows are members",
        "attribute": "an attribute of {about}s' rows",
        "population": "a user's population",
        "linking": "the link between a user's visits",
    }[finding["attack"]].format(about=finding["about"])


def _card(finding: Finding) -> Iterator[tuple[str, str]]:
    said = leak_sentence(finding, intervals=True)
    if stands_out(finding):
        party = f"The most exposed party is {worst_party(finding)}."
        yield _figure(finding["worst"]), f"{party} For all parties together: {said}"
    else:
        yield _figure(finding), said
    attack = finding["attack"]
    yield attack.capitalize(), f"{_QUESTIONS[attack]} The attack is “{finding['method']}”."
    yield "Severity", f"{100 * severity(finding):.0f} of 100, where 0 is guessing and 100 is certainty."
    if exposed := _most_exposed(finding):
        yield "Most exposed", exposed
    if numbers := cited(finding)[:_MOST_CITED]:
        whole = f". The finding rests on {finding['messages']:,}" * (finding["messages"] > len(numbers))
        yield (
            "Evidence",
            Linked("Messages " if numbers[1:] else "Message ", message_links(numbers), f"{whole}."),
        )
    if "remedy" in finding:
        yield "To mend it", finding["remedy"]


def _figure(finding: Finding) -> str:
    if "auc" in finding:
        return f"AUC {finding['auc']:.2f}"
    if "rate" in finding:
        return f"{finding['rate']:.1%} right"
    if not copies(finding):
        return f"{finding['near_copies']:,} near {'copy' if finding['near_copies'] == 1 else 'copies'}"
    return counted(copies(finding), "raw rows" if "exact_copies" in finding else "triples")


def _most_exposed(finding: Finding) -> str:
    if not (worst := finding.get("worst")):
        return ""
    rows = ", ".join(str(row) if row >= 0 else "a planted one" for row in worst["rows"])
    if not finding["messages"]:
        return rows and f"Rows {rows} of the members' table, counted from 0."
    label = "Some of them" if worst.get("copies", 0) > len(worst["rows"]) else "Rows"
    return f"{worst_party(finding)}." + (rows and f" {label}: {rows}.")


def _beyond(audit: dict[str, Any], leaks: Sequence[Finding]) -> Linked:
    """What the cards leave out."""
    unexamined = ", and says what the audit did not examine" * bool(audit["not_checked"])
    said = Linked(Link("The verdict", "verdict"), f" has the whole account{unexamined}.")
    if not (compared := compared_findings(audit)):
        return said
    scope = f" All this is about the method {audit['method']}. The others have "
    said = Linked(said, scope, Link("their own findings", "findings-compared"), ".")
    for worst in leaks_by_severity(compared)[:1]:
        if not leaks or severity(worst) > severity(leaks[0]):
            said = Linked(said, f" The worst leak of all is that of {worst['lane']}. {leak_sentence(worst)}")
    return said

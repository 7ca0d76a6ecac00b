"""audit.json in plain words, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from wareyard.protocol.roster import SETUP
from wareyard.report.toolkit.text import counted

Finding = dict[str, Any]

_STANDS_OUT = 0.1
_SOURCES = {
    "specification": "specifications",
    "model": "models",
    "generalist": "the market's generalist",
    "statistics": "feature statistics",
    "triple": "triples",
    "weights": "weights and ζ",
    "choice": "the choice of model",
    "updates": "a model before and after training",
    "all": "all that it saw",
}


def topic(finding: Finding) -> str:
    """Its payload, unless it compares two models."""
    if finding["method"] == "successive versions":
        return "versions"
    return "updates" if finding["method"] in ("update losses", "update gradients") else finding["payload"]


def _own_lanes(audit: dict[str, Any]) -> Sequence[str]:
    return audit.get("gated_lanes", (SETUP, audit["method"]))


def own_findings(audit: dict[str, Any]) -> list[Finding]:
    """Those of the set-up and the scenario's own method."""
    return [each for each in audit["findings"] if each["lane"] in _own_lanes(audit)]


def compared_findings(audit: dict[str, Any]) -> list[Finding]:
    """Those of the other methods, and of the set-up if only they use it."""
    return [each for each in audit["findings"] if each["lane"] not in _own_lanes(audit)]


def copies(finding: Finding) -> int:
    """The rows that it found, or from headers alone, the messages that hold one."""
    return (
        int(finding["exact_copies" if "exact_copies" in finding else "messages"])
        if finding["attack"] == "copies"
        else 0
    )


def cited(finding: Finding) -> Sequence[int]:
    """The messages that show it best: those about its worst party."""
    return list(finding.get("worst", {}).get("evidence") or finding["evidence"])


def stands_out(finding: Finding) -> bool:
    """Whether the figure for all the parties together would make light of the worst one."""
    return bool(finding.get("worst", {}).get("auc_interval", [0])[0] > finding.get("auc", 1) + _STANDS_OUT)


def worst_party(finding: Finding) -> str:
    worst = finding["worst"]
    if "auc" in worst:
        return "{party}, with an AUC of {auc:.2f} ({:.2f} to {:.2f})".format(*worst["auc_interval"], **worst)
    return worst["party"] + (f", with {counted(worst['copies'], 'rows')}" if "copies" in worst else "")


def tally_sentence(findings: Sequence[Finding]) -> str:
    quiet, unsure = (sum(each["verdict"] == v for each in findings) for v in ("not detected", "inconclusive"))
    return (
        f"Of {len(findings)} checks, {len(findings) - quiet - unsure} found a leak, {quiet} detected none "
        f"and {unsure} could not tell. Not detected does not mean safe."
    )


def strength(finding: Finding) -> float:
    return finding["auc"] if "auc" in finding else finding.get("risk", 0.0)


def table_of(findings: Sequence[Finding]) -> list[list[str]]:
    """Headings, and a row for each finding."""
    rows = [
        [
            f["lane"],
            f["observer"],
            f["kind"] if f["payload"] in f["kind"] else f"{f['kind']}: {f['payload']}",
            f"{f['attack']} ({f['method']})",
            f["verdict"],
            f.get("worst", {}).get("party", "–"),
            result(f),
        ]
        for f in findings
    ]
    return [["lane", "observer", "from", "attack", "verdict", "worst party", "result"], *rows]


def result(finding: Finding) -> str:
    if "auc" in finding:
        found = finding.get("tpr_at_1_percent")
        return f"AUC {finding['auc']:.3f}" + (
            "" if found is None else f", {found:.1%} found at 1% false alarms"
        )
    if "rate" in finding:
        column = f"{finding['column']}: " if "column" in finding else ""
        return f"{column}{finding['rate']:.1%} right, control {finding['control_rate']:.1%}"
    if "points" in finding:
        return "{exact_copies:,} exact and {near_copies:,} near, in {points:,} points".format(**finding)
    if "exact_copies" in finding:
        return f"{finding['exact_copies']:,} rows"
    return finding.get("note", f"{finding['messages']:,} messages")


def interval(finding: Finding) -> str | None:
    """Of the figure that `result` begins with, and in its unit."""
    if "auc_interval" in finding:
        return "{:.3f} to {:.3f}".format(*finding["auc_interval"])
    return "{:.1%} to {:.1%}".format(*finding["rate_interval"]) if "rate_interval" in finding else None


def copied_rows(audit: dict[str, Any]) -> Iterator[str]:
    rows, findings = audit["raw_rows"], own_findings(audit)
    if rows["exposed"] is None:
        triples = sum(each["messages"] for each in findings if each["payload"] == "triple")
        sent = (
            f"{triples:,} messages were triples, and each holds a raw row"
            if triples
            else "No triple was sent"
        )
        yield f"{sent}. Rows inside specifications and models could not be looked for."
        return
    where = ", ".join(
        f"{count:,} in {'arrays and numbers' if payload == 'weights' else _SOURCES[payload]}"
        for payload, count in rows["by_payload"].items()
        if count
    )
    yield (
        f"Raw rows that left their owner: {rows['exposed']:,} ({where})."
        if where
        else f"No raw row was found in {'what was audited' if 'audited' in audit else 'any message'}."
    )
    routes = [route for route in rows["routes"] if route["lane"] in _own_lanes(audit)]
    if passed := {
        row for route in routes if route["passed_on"] and route["exposed"] for row in route["rows"]
    }:
        yield f"Of those, another party passed on {len(passed):,}."
    if rows["near_copies"]:
        copies = [each for each in findings if each["attack"] == "copies" and each.get("near_copies")]
        beyond = (
            "more than chance explains"
            if any(each["verdict"] == "leak" for each in copies)
            else "which chance could explain"
        )
        yield f"Rows that a specification's point nearly copies: {rows['near_copies']:,}, {beyond}."


def leak_sentence(finding: Finding, intervals: bool = False) -> str:
    def figure(key: str, style: str) -> str:
        ends = [format(each, style) for each in finding.get(f"{key}_interval", ()) if intervals]
        return format(finding[key], style) + (f" ({' to '.join(ends)})" if ends else "")

    observer = finding["observer"]
    who = "The market" if observer == "market" else f"{'An' if observer[0] in 'aeio' else 'A'} {observer}"
    source, owner = _SOURCES.get(topic(finding), "message sizes"), finding["about"]
    source = source if finding["messages"] else f"the {finding['kind']}"
    if finding["attack"] == "copies":
        exact, near = copies(finding), finding.get("near_copies")
        if "exact_copies" not in finding:
            return f"{who} gets {counted(exact, 'triples')} from {owner}s. A triple holds a row."
        source = "arrays and numbers" if finding["payload"] == "weights" else source
        if not exact:
            return f"{who} gets near copies of {counted(near or 0, 'rows')} of {owner}s from {source}."
        nearly = f", and near copies of {near:,} more" if near else ""
        return f"{who} gets {counted(exact, 'raw rows')} of {owner}s from {source}{nearly}."
    if finding["attack"] == "membership":
        found = "tpr_at_1_percent" in finding and figure("tpr_at_1_percent", ".1%")
        how = f"it finds {found} of them at 1% false alarms, with " if found else ""
        if finding["method"] == "successive versions":
            source, rows = "successive versions of a model", "which rows were sent to the model's owner"
        else:
            rows = f"which rows a {owner} holds" if finding["messages"] else "which rows are members"
        area = f"an AUC of {figure('auc', '.2f')}, where 0.5 is guessing"
        return f"{who} beats chance at telling from {source} {rows}: {how}{area}."
    rates = f"{figure('rate', '.1%')} of the time, against {finding['control_rate']:.1%}"
    if finding["attack"] == "attribute":
        secret = f"{finding['column']!r} in a {owner}'s row"
        return f"{who} beats chance at inferring {secret} from {source}: right {rates} for other rows."
    what = (
        "naming a user's population" if finding["attack"] == "population" else "linking a user's two visits"
    )
    return f"{who} beats chance at {what} from {source}: right {rates} by chance."


def stated_and_spent(privacy: dict[str, Any]) -> str:
    """From `privacy` in summary.json or audit.json."""
    covers = {
        "epsilon": "all that a party publishes",
        "specification_epsilon": "specifications",
        "weights_epsilon": "users' answers",
    }
    stated = " and ".join(f"{privacy[key]:g} for {what}" for key, what in covers.items() if key in privacy)
    spent = f"The most that any party spent is {privacy['spent']:.3g}." if "spent" in privacy else ""
    return f"ε is stated as {stated}, with δ = {privacy['delta']:g}. {spent}".rstrip()

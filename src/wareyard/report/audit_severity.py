"""How bad a leak is, on one scale for every kind of attack."""

from collections.abc import Sequence

from wareyard.report.audit_words import Finding, copies, topic

MEASURE = (
    "Severity is how much of the way from guessing (0) to certainty (100) an attack goes, at the low end of "
    "its 95% interval. For membership that is 2 × AUC − 1, over all parties or for the most exposed one, "
    "whichever is higher. For attributes, populations and linking it is (right − chance) / (1 − chance). "
    "A copied row is certain, and near copies count by the share of points that make one. "
    "Severity does not know how sensitive your data is."
)


def severity(finding: Finding) -> float:
    """From 0 to 1, as `MEASURE` says. The low end keeps a lucky attack on a few parties from leading."""
    if finding["attack"] == "copies":
        return 1.0 if copies(finding) else float(finding["share_of_points"])
    if finding["attack"] == "membership":
        least = max(finding["auc_interval"][0], finding.get("worst", {}).get("auc_interval", [0])[0])
        return max(2 * float(least) - 1, 0)
    least, chance = finding["rate_interval"][0], finding["control_rate"]
    return float(least - chance) / float(1 - chance) if least > chance else 0.0


def leaks_by_severity(findings: Sequence[Finding]) -> list[Finding]:
    """The worst leak for each attack, each role that it is about and, if that holds rows, each source."""
    worst: dict[tuple[object, ...], Finding] = {}
    leaks = (each for each in findings if each["verdict"] == "leak")
    for each in sorted(leaks, key=lambda each: (severity(each), copies(each)), reverse=True):
        source = () if each["attack"] in ("population", "linking") else (topic(each),)
        worst.setdefault((each["attack"], each["about"], *source), each)
    return list(worst.values())

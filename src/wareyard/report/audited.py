"""What was audited, where no run made it: the first lines of the verdict."""

from typing import Any

from wareyard.report.toolkit.text import counted


def opening(audited: dict[str, Any]) -> list[tuple[str, str]]:
    """From `audited` in audit.json."""
    lines = [("Digest", f"{digest} (the {name})") for name, digest in audited["digests"].items()]
    lines.append(("Audited", f"{subject(audited)}, {against(audited)}.{_fit(audited)}"))
    return lines + [("Caution", each) for each in audited["cautions"]]


def subject(audited: dict[str, Any]) -> str:
    return "A " + " and a ".join(audited["digests"])


def against(audited: dict[str, Any]) -> str:
    columns = counted(len(audited["features"]), "columns")
    return f"against {audited['members']:,} members and {audited['controls']:,} controls of {columns}"


def _fit(audited: dict[str, Any]) -> str:
    if not (loss := audited["loss"]):
        return ""
    name, style = ("error", ".1%") if audited["classes"] else ("RMSE", ".3g")
    inside, outside = (format(loss[side], style) for side in ("members", "controls"))
    return f" The model's {name} is {inside} on the members and {outside} on the controls."

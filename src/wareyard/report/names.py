"""What each name in a market's results stands for: in a few words for a figure, and in a line."""

from collections.abc import Iterable, Mapping
from typing import Any

from wareyard.report.toolkit.blocks import Terms

_NAMES = {
    "default": (
        "wareyard's own search",
        "wareyard's own search. The user weighs small sketches of developers' data, and blends a few models.",
    ),
    "elsi-traverse": (
        "published search, by estimate",
        "ELSI. The user weighs summaries of developers' data, and gets the model of least estimated loss.",
    ),
    "elsi-hash": (
        "published search, by hashing",
        "ELSI, but the market considers only the models whose hash codes are nearest to the user's.",
    ),
    "rkme-task": (
        "published search, by distance",
        "The user uploads a summary of its rows, and gets a model of the developer whose summary is nearest.",
    ),
    "a-distance": (
        "published search, by classifier",
        "The user uploads a summary, and gets a model of the developer hardest to tell from it.",
    ),
    "random": ("any model, with no search", "Any of the market's models, with no search."),
    "hmr": (
        "developers calibrate as a team",
        "Developers whose data is like the user's calibrate their models together, and the user gets all.",
    ),
    "default-single": ("variant: with one model", "A variant: default, held to one model a user."),
    "default-labelled": (
        "variant: with a few labels",
        "A variant: default, helped by the few labels that each user knows.",
    ),
    "fedavg": (
        "baseline: federated averaging",
        "A baseline: one network that all the developers train together, by federated averaging.",
    ),
    "pooled": (
        "baseline: all data in one place",
        "A baseline: one model{learner} of all the developers' rows, which they would have to hand over.",
    ),
    "average": (
        "baseline: all models' mean",
        "A baseline: the mean answer of{count} the market's models, with no search.",
    ),
    "constant": (
        "baseline: one answer for all",
        "A baseline: the one answer that does best on the developers' rows.",
    ),
    "own-labels": (
        "baseline: own labels alone",
        "A baseline: a model of the user's known labels alone, scored on its other rows.",
    ),
    "oracle": (
        "best single model, in hindsight",
        "Each user's best single model, in hindsight. No user could choose it, so it does not compete.",
    ),
}
_OWN = "your own method", "Your own method{code}."


def gloss(name: str) -> str:
    return _NAMES.get(name, _OWN)[0]


def explained(names: Iterable[str], summary: Mapping[str, Any], details: Mapping[str, Any]) -> Terms:
    """The summary and the details add what is particular to one run, and may be empty."""
    learner, count = details.get("pooled_learner"), details.get("averaged_models")
    lines = {}
    for name in sorted(names, key=lambda name: [*_NAMES].index(name) if name in _NAMES else -1):
        plugin = summary.get("plugins", {}).get("method" if name == "custom" else "protocol")
        lines[name] = _NAMES.get(name, _OWN)[1].format(
            learner=f" ({learner})" if learner else "",
            count=f" {count:,} of" if count else "",
            code=f", from {plugin['class']}" if plugin else "",
        )
    if "oracle" in lines and summary.get("evolution"):
        lines["oracle"] += " It may be any model that the market ever held."
    return Terms("names", lines)

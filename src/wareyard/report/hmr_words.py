"""An HMR run in plain words: what each method is, and why it stopped."""

from collections.abc import Sequence
from typing import Any

from wareyard.report.toolkit.text import counted

ENDINGS = {
    "examples-spent": "the budget of examples was spent",
    "no-violation": "no violation was left to send",
    "no-gain": "raw examples did not promise or bring a gain",
    "no-model": "no peer was allowed to send its model",
    "link": "a peer could not be reached",
    "budget": "a communication budget ran out",
    "finished": "the protocol had nothing more to send",
}
_METHODS = {
    "default": "A few peers learn every class from all specifications, and send rows while that helps.",
    "paper": "HMR as published. Peers share models, and send each other rows that these get wrong.",
    "broadcast": "The paper's method, after every peer has learnt from all the others' specifications.",
    "fedavg": "A rival. A server averages the weights of one network, which all peers train.",
    "statistics": "A rival. A server fits one linear classifier to sums of the peers' features.",
}


def is_from_a_file(summary: dict[str, Any], lane: str) -> bool:
    """Such a protocol is the run's own, and may have the name of any that is built in."""
    return "protocol" in summary.get("plugins", ()) and lane == next(iter(summary["calibration"]))


def has_stand_ins(summary: dict[str, Any]) -> bool:
    """Under `privacy.epsilon`, a peer has made-up rows in place of its own."""
    return "epsilon" in summary.get("privacy", ())


def meaning(summary: dict[str, Any], lane: str) -> str:
    if is_from_a_file(summary, lane):
        own = summary["plugins"]["protocol"]["class"]
        return f"Your protocol, {own}. Each peer is scored with the models that it ends with."
    if lane == "default" and "calibrator" in summary.get("plugins", ()):
        return f"With a calibrator of your own, this is broadcast. {_METHODS['broadcast']}"
    return _METHODS[lane]


def rows_sent(summary: dict[str, Any], details: dict[str, Any], lane: str) -> str:
    count = summary["calibration"][lane]["examples"]
    if not count:  # Only the audit can tell whether a user's other messages hold rows.
        return "no triple" if is_from_a_file(summary, lane) else "no raw row"
    if has_stand_ins(summary):
        return counted(count, "private stand-in rows")
    if (batches := details.get("sent", {}).get(lane)) is None:
        return counted(count, "raw examples")
    return raw_rows([row["row"] for batch in batches for row in batch["rows"]], count)


def raw_rows(numbers: Sequence[int | None], examples: int) -> str:
    """A row that is sent again, or equals one that was, counts once, as it does in the audit."""
    real = [number for number in numbers if number is not None and number >= 0]
    distinct = examples if None in numbers else examples - (len(real) - len(set(real)))
    if distinct == examples:
        return counted(examples, "raw rows")
    return f"{counted(distinct, 'distinct raw rows')} ({examples:,} examples)"

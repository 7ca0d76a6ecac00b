"""Traffic, counted from the trace and from nowhere else."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.reader import Entry

K = TypeVar("K", bound=Hashable)


@dataclass(slots=True)
class Traffic:
    """`messages`, `bytes` and `payload` count every transmission, so they include the `retries`."""

    messages: int = 0
    bytes: int = 0
    payload: int = 0
    retries: int = 0
    rounds: int = 0
    examples: int = 0
    _spans: dict[str, tuple[float, float]] = field(default_factory=dict, repr=False)

    def add(self, entry: Entry) -> None:
        count = entry.fate.transmissions
        if not count:
            return
        self.messages += count
        self.bytes += count * entry.size
        self.payload += count * entry.payload
        self.retries += count - 1
        if entry.rule:
            self.rounds += entry.rule.opens_round
            self.examples += entry.rule.carries_row
        first, last = self._spans.get(entry.lane, (entry.time, entry.time))
        self._spans[entry.lane] = min(first, entry.time), max(last, entry.fate.last)

    @property
    def overhead(self) -> int:
        """Headers, signatures, commitments, wrapped keys and authentication tags."""
        return self.bytes - self.payload

    @property
    def seconds(self) -> float:
        """Virtual time from first send to last arrival. Methods run side by side, after the set-up."""
        lengths = {lane: last - first for lane, (first, last) in self._spans.items()}
        return lengths.pop(SETUP, 0.0) + max(lengths.values(), default=0.0)

    def figures(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in FIGURES}


FIGURES = ("messages", "bytes", "payload", "overhead", "retries", "rounds", "examples", "seconds")

# The ways to group traffic. A message is in one group of each, but under "party" it counts for both ends.
GROUPS: dict[str, Callable[[Entry], tuple[str, ...]]] = {
    "lane": lambda entry: (entry.lane,),
    "kind": lambda entry: (entry.kind,),
    "phase": lambda entry: (entry.phase or "none",),
    "direction": lambda entry: (f"{entry.sender_role} > {entry.recipient_role}",),
    "link": lambda entry: (f"{entry.sender} > {entry.recipient}",),
    "sender": lambda entry: (entry.sender,),
    "recipient": lambda entry: (entry.recipient,),
    "party": lambda entry: (entry.sender, entry.recipient),
}


def tally(entries: Iterable[Entry], keys: Callable[[Entry], Iterable[K]]) -> dict[K, Traffic]:
    """Traffic by group, in order of first appearance. `keys` names the groups that a message counts in."""
    groups: defaultdict[K, Traffic] = defaultdict(Traffic)
    for entry in entries:
        for key in keys(entry):
            groups[key].add(entry)
    return dict(groups)

"""What the market and HMR each give to a run: who takes part, and how the result is scored."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from wareyard.folders import RunFolder
from wareyard.protocol.party import Party
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.store import StateStore


class Scores(NamedTuple):
    """`summary` joins summary.json; `details` is for the report. Both hold only what JSON can."""

    summary: dict[str, Any]
    details: dict[str, Any]


class Study(Protocol):
    """Made from a scenario, its data and whether to compare. Making it refuses bad input."""

    @property
    def parties(self) -> Sequence[Party]: ...

    @property
    def lanes(self) -> Sequence[str]:
        """One for each method, the scenario's own first. The set-up runs before them, and is not listed."""

    @property
    def notes(self) -> Sequence[str]:
        """What the user should know before it starts."""

    def open_store(self, folder: RunFolder) -> AbstractContextManager[StateStore | None]:
        """The market's store in this folder, if there is a market."""

    def score(self, outcomes: Mapping[str, Mapping[str, Any]], trace: Trace) -> Scores:
        """`outcomes[lane][name]` is what that party's `outcome` returned; the set-up is a lane too."""

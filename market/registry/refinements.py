"""Every loss that the market has measured, so that no query and no later run need measure it again."""

from collections.abc import Iterator
from typing import TypeAlias

from wareyard.market.registry.changes import Change, Forgotten, Measured

Column: TypeAlias = dict[int, float]  # by learnware; some may have been withdrawn since


class Refinements:
    """A column for each specification and claimant, as in `Measured`. Changes go to the `journal` too."""

    def __init__(self, journal: list[Change]) -> None:
        self._journal = journal
        self._columns: dict[tuple[int, str | None], Column] = {}

    def __iter__(self) -> Iterator[Measured]:
        return (Measured(*key, losses) for key, losses in self._columns.items() if losses)

    def column(self, specification: int, claimant: str | None) -> Column:
        return self._columns.setdefault((specification, claimant), {})

    def note(self, measured: Measured) -> None:
        self.restore(measured)
        self._journal.append(measured)

    def restore(self, measured: Measured) -> None:
        self.column(measured.specification, measured.claimant).update(measured.losses)

    def forget(self, specification: int, claimant: str | None) -> None:
        if self._columns.pop((specification, claimant), None):
            self._journal.append(Forgotten(specification, claimant))

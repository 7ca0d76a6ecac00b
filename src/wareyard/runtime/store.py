"""The market's store, as the runtime sees it. It stays with the driver, so hosts need no shared files."""

from collections.abc import Sequence
from typing import Any, Protocol


class StateStore(Protocol):
    @property
    def pages(self) -> int:
        """How many pages of an earlier store the market starts from."""

    @property
    def position(self) -> int:
        """How many events' changes are on disk."""

    def page(self, number: int) -> object:
        """Read afresh each time, so that the pages need not fit in memory together."""

    def keep(self, changes: Sequence[Any]) -> None:
        """Returns once any promise among them is on disk. A resumed run hands them over again, in order."""

    def commit(self) -> None:
        """Returns once all that it was given is on disk."""

"""Limits on what a run may give away. `wareyard audit` exits 1 when one is broken."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from wareyard.base import Settings
from wareyard.errors import InputError, suggest
from wareyard.protocol.roster import HOLDERS
from wareyard.scenarios.data.settings import listed

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0)]


class PolicySettings(Settings, frozen=True):
    """The `[policy]` table. A limit that is not set is not checked."""

    no_raw_rows_to: str | tuple[str, ...] = ()
    max_raw_rows: Count | None = None
    max_near_copies: Count | None = None
    max_auc: Share | None = None
    max_tpr: Share | None = None
    max_epsilon: Annotated[float, Meta(ge=0, le=1e6)] | None = None

    def check_roles(self, further: Iterable[str]) -> None:
        """A misspelt role would make a limit that nothing can break."""
        known = dict.fromkeys(["market", *HOLDERS, *further])
        for role in listed(self.no_raw_rows_to):
            if role not in known:
                raise InputError(f"policy.no_raw_rows_to cannot be {role!r}. {suggest(role, known)}")

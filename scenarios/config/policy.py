"""Limits on what a run may give away. `wareyard audit` exits 1 when one is broken."""

from typing import Annotated

from msgspec import Meta

from wareyard.base import Settings
from wareyard.protocol.messages.base import Role

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0)]


class PolicySettings(Settings, frozen=True):
    """The `[policy]` table. A limit that is not set is not checked."""

    no_raw_rows_to: Role | tuple[Role, ...] = ()
    max_raw_rows: Count | None = None
    max_near_copies: Count | None = None
    max_auc: Share | None = None
    max_tpr: Share | None = None
    max_epsilon: Annotated[float, Meta(ge=0, le=1e6)] | None = None

"""The `[evolution]` table: who arrives, replaces and withdraws while users are asking, and when."""

from typing import Annotated, get_args

import numpy as np
from msgspec import Meta

from wareyard.base import Settings, stream
from wareyard.errors import InputError
from wareyard.parties.developer.home import Move, MoveKind

Share = Annotated[float, Meta(ge=0, le=1)]


class EvolutionSettings(Settings, frozen=True):
    """Shares of the developers. Each makes at most one move, within the first `seconds` of a lane."""

    arrivals: Share = 0.0
    replacements: Share = 0.0
    withdrawals: Share = 0.0
    seconds: Annotated[float, Meta(gt=0, le=1e9)] = 10.0

    def __post_init__(self) -> None:
        if (total := self.arrivals + self.replacements + self.withdrawals) > 1 + 1e-9:
            raise InputError(
                f"evolution.arrivals, replacements and withdrawals add up to {total:g}. They are shares of "
                "the developers, and each developer makes at most one move."
            )

    @property
    def active(self) -> bool:
        return bool(self.arrivals or self.replacements or self.withdrawals)

    def moves(self, developers: int, seed: int) -> dict[int, Move]:
        """By the developer's place."""
        rng = stream(seed, "evolution")
        order, times = rng.permutation(developers), rng.uniform(0, self.seconds, developers).tolist()
        ends = np.rint(np.cumsum([self.arrivals, self.replacements, self.withdrawals]) * developers)
        groups = zip(get_args(MoveKind), np.split(order, ends.astype(int)), strict=False)
        return {place: Move(kind, times[place]) for kind, group in groups for place in group.tolist()}

    def visit_times(self, user: int, visits: int, seed: int) -> list[float]:
        """One in each equal stretch of the period, so that queries meet the changes."""
        if not self.active:
            return []
        offsets = stream(seed, "evolution", "visits", user).random(visits)
        return ((np.arange(visits) + offsets) * self.seconds / visits).tolist()

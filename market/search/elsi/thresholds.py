"""Algorithm 2's U_l, U_r and Δ_U, for which the paper gives no values.

They shape the hash codes alone: Eq. 6 takes losses uncapped, so a traversal's pick does not depend on them.

Take C specifications, codes of r bits, and a user with all its weight on one anchor. Two models whose losses
there differ by δ differ by about 2rδ/(π·U_r·√C) in their Hamming distance to the user, while each distance
has a standard deviation of about √r/2. So a larger market needs more bits, and a lower U_r helps.
"""

import math

import numpy as np

from wareyard.market.search.elsi.loss_table import LossTable
from wareyard.market.state import MarketState
from wareyard.methods.index.loss_codes import BATCH, Thresholds

# Up to so many pairs of a model and a specification, the whole table of losses is cheap to measure.
# Its cost is quadratic, which is why larger markets borrow.
SMALL_TABLE = 2**17


def thresholds(state: MarketState, table: LossTable) -> Thresholds:
    """The settings' thresholds, or else those that suit the market's size."""
    settings, catalogue = state.settings, state.catalogue
    unset = settings.loss_floor is None and settings.loss_ceiling is None and settings.loss_step is None
    if unset and len(catalogue.ids) * len(catalogue.specifications) <= SMALL_TABLE:
        return complete(state, table)
    return sparse(state, table)


def complete(state: MarketState, table: LossTable) -> Thresholds:
    """Thresholds under which no loss is borrowed, and a code tells only the better half of the losses apart.

    A borrowed loss can hide a model from the very users whom it suits. And Eq. 8 divides by U_r, so a high
    one leaves the good models closer together than a short code can resolve.
    """
    at_top = [table.losses(np.array(state.catalogue.ids), node.anchor) for node in state.tree.top]
    return Thresholds(floor=math.inf, ceiling=float(np.median(at_top) or np.max(at_top) or 1.0), step=0.0)


def sparse(state: MarketState, table: LossTable) -> Thresholds:
    """The settings' thresholds. Those that are unset follow U_r, and stop the walk ever sooner with depth."""
    settings = state.settings
    ceiling = settings.loss_ceiling or _high_loss(state, table)
    return Thresholds(
        floor=0.1 * ceiling if settings.loss_floor is None else settings.loss_floor,
        ceiling=ceiling,
        step=0.25 * ceiling if settings.loss_step is None else settings.loss_step,
    )


def _high_loss(state: MarketState, table: LossTable) -> float:
    """An error rate is at most 1. RMSE takes its scale from the market."""
    if state.terms.classifying:
        return 1.0
    ids = state.catalogue.ids
    sample = np.array(ids[:: 1 + len(ids) // BATCH])
    return float(np.quantile([table.losses(sample, node.anchor) for node in state.tree.top], 0.9)) or 1.0

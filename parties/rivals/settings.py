"""The `[rivals]` table. docs/baselines.md describes every key.

The defaults come from a search, one setting at a time, on validation rows of digits, Postures and
Fashion-MNIST, with seeds from 100. One or two peers a round did best on all three, and SGD beat Adam.
"""

from typing import Annotated, Literal

from msgspec import Meta

from wareyard.base import Settings
from wareyard.models.training.learners import Width

MAX_FEATURES = 4096  # Their correlations must fit in one array.

Count = Annotated[int, Meta(ge=1, le=10**9)]


class MomentumSettings(Settings, frozen=True):
    """The comments give the symbols of Hsu et al. (2019)."""

    rounds: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    clients: Count = 1  # C·K, the peers in one round
    steps: Annotated[int, Meta(ge=1, le=10**6)] = 100
    batch: Count = 64  # B
    optimiser: Literal["sgd", "adam"] = "sgd"
    rate: Annotated[float, Meta(gt=0, le=10)] = 0.5  # η in the first round
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.5  # β
    server_rate: Annotated[float, Meta(gt=0, le=100)] = 1.0
    hidden: Annotated[tuple[Width, ...], Meta(min_length=1, max_length=8)] | None = None


class StatisticsSettings(Settings, frozen=True):
    features: Annotated[int, Meta(ge=0, le=MAX_FEATURES)] = 500
    kind: Literal["relu", "fourier"] = "relu"
    scale: Annotated[float, Meta(ge=1e-3, le=1e3)] = 1.0
    classifier: Literal["ridge", "lda"] = "lda"
    ridge: Annotated[float, Meta(ge=1e-9, le=1e3)] = 0.003
    precision: Literal["float32", "float16", "8-bit"] = "8-bit"
    clients: Count | None = None


class RivalSettings(Settings, frozen=True):
    fedavg: MomentumSettings = MomentumSettings()
    statistics: StatisticsSettings = StatisticsSettings()

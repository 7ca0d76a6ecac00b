"""The `[fedavg]` table."""

from typing import Annotated

from msgspec import Meta

from wareyard.base import Settings


class FedAvgSettings(Settings, frozen=True):
    """The comments give the symbols of McMahan et al. (2017)."""

    rounds: Annotated[int, Meta(ge=1, le=100_000)] = 50
    epochs: Annotated[int, Meta(ge=1, le=10_000)] = 2  # E
    clients: Annotated[int, Meta(ge=1, le=10**9)] = 100  # m, the developers in one round
    batch: Annotated[int, Meta(ge=1, le=10**9)] = 32  # B
    rate: Annotated[float, Meta(gt=0, le=10)] = 0.3  # η in the first round
    hidden: Annotated[int, Meta(ge=1, le=2048)] = 32

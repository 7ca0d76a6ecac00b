"""The `[market]` table."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from wareyard.base import Settings
from wareyard.errors import InputError
from wareyard.protocol.messages.elsi import MAX_CANDIDATES
from wareyard.protocol.messages.terms import WirePrecision

MethodName: TypeAlias = Literal[
    "default", "elsi-hash", "elsi-traverse", "rkme-task", "a-distance", "random", "hmr"
]


class MarketSettings(Settings, frozen=True):
    """The comments give the symbols in the ELSI paper."""

    method: MethodName = "default"
    ratio: Annotated[float, Meta(gt=0, le=1)] = 1.0
    screen: bool = False  # refuse poor models, and vote on specifications that conflict
    models: Annotated[int, Meta(ge=1, le=MAX_CANDIDATES)] = 4  # for one user of the default method
    generalist: bool = True  # the default method also offers a model that the market makes of all the others
    published_models: Annotated[int, Meta(ge=1, le=MAX_CANDIDATES)] = 1  # for one user of any other method
    branching: Annotated[int, Meta(ge=2, le=32)] = 4  # s and s′
    rounds: Annotated[int, Meta(ge=1, le=100)] = 5  # T_u
    tolerance: Annotated[float, Meta(ge=0, le=2)] = 0.01  # ε
    bits: Annotated[int, Meta(ge=1, le=4096)] = 150  # r
    candidates: Annotated[int, Meta(ge=1, le=10**9)] = 50  # K
    loss_floor: Annotated[float, Meta(ge=0, le=1e30)] | None = None  # U_l
    loss_ceiling: Annotated[float, Meta(gt=0, le=1e30)] | None = None  # U_r
    loss_step: Annotated[float, Meta(ge=0, le=1e30)] | None = None  # Δ_U
    upload: bool = False
    precision: WirePrecision = "float32"
    model_precision: WirePrecision = "float32"
    compress: bool = False
    sparse_weights: bool = False
    probes: Annotated[int, Meta(ge=0, le=256)] = 0  # anchors a round that a dishonest market crafts
    shards: Annotated[int, Meta(ge=1, le=1024)] = 1  # processes that share its work; no result depends on it
    load: Annotated[str, Meta(pattern=r"\A[^\0]+\Z")] | None = None  # a saved market, or its run's folder

    def check_error_rates(self) -> None:
        """For a market that classifies: refuse a threshold that no error rate can reach."""
        for key in ("loss_floor", "loss_ceiling", "loss_step"):
            if (value := getattr(self, key)) is not None and value > 1:
                raise InputError(
                    f"market.{key} is {value:g}, but this market's losses are error rates, from 0 to 1. "
                    "Write 0.25 for 25%."
                )

"""The `[hmr]` table of a scenario, and the terms on which a group of peers works together."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, structs

from wareyard.base import Settings
from wareyard.methods.rkme.specification import SpecificationSettings
from wareyard.models.calibration.calibrators import PeerLearner, PeerLearnerName
from wareyard.protocol.messages.terms import WirePrecision

Method: TypeAlias = Literal["default", "paper"]
METHODS: tuple[Method, ...] = ("default", "paper")

MAX_EXAMPLES = 1_000_000
_DEFAULT_BATCHES = 2


class HmrSettings(Settings, frozen=True):
    """docs/hmr.md describes every key."""

    method: Method = "default"
    budget: Annotated[int, Meta(ge=0, le=MAX_EXAMPLES)] = 100
    batch: Annotated[int, Meta(ge=1, le=MAX_EXAMPLES)] | None = None
    learners: Annotated[tuple[PeerLearnerName | PeerLearner, ...], Meta(min_length=1)] = ("network",)
    stand_ins: Literal["scatter", "strokes"] = "scatter"
    precision: WirePrecision | None = None
    additive_step: Annotated[float, Meta(gt=0, le=1e6)] | None = None

    @property
    def batch_size(self) -> int:
        """How many violations are gathered for one calibration. Algorithm 1 calibrates on every one."""
        return self.batch or (1 if self.method == "paper" else max(1, -(-self.budget // _DEFAULT_BATCHES)))

    @property
    def wire_precision(self) -> WirePrecision:
        return self.precision or ("float32" if self.method == "paper" else "float16")


@dataclass(frozen=True)
class PeerTerms:
    """What all peers know before the first message: the settings, and the shared feature schema."""

    hmr: HmrSettings
    specification: SpecificationSettings
    gamma: float
    classes: int
    one_hot: tuple[tuple[int, ...], ...] = ()  # the encoded columns of each categorical feature
    image_shape: tuple[int, ...] | None = None

    def under(self, method: Method) -> "PeerTerms":
        return replace(self, hmr=structs.replace(self.hmr, method=method))

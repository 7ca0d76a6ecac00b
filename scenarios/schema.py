"""A scenario: every setting of a run. Each table's keys are defined beside the code that they steer."""

from typing import Annotated, Literal

import msgspec

from wareyard.base import Settings
from wareyard.errors import InputError
from wareyard.market.settings import MarketSettings
from wareyard.methods.specification import SpecificationSettings
from wareyard.parties.defences import PrivacySettings
from wareyard.parties.developer import DeveloperSettings
from wareyard.parties.peer_settings import HmrSettings
from wareyard.parties.user import UserSettings
from wareyard.protocol.budget import Budgets
from wareyard.runtime.network import NetworkSettings
from wareyard.runtime.placement import Isolation
from wareyard.scenarios.data.settings import DataSettings
from wareyard.scenarios.plugin_code import PluginSettings
from wareyard.scenarios.policy import PolicySettings


class Scenario(Settings, frozen=True):
    kind: Literal["market", "hmr"] = "market"
    description: str = ""
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    isolation: Isolation = "role"
    data: DataSettings = msgspec.field(default_factory=DataSettings)
    specification: SpecificationSettings = SpecificationSettings()
    market: MarketSettings = MarketSettings()
    developers: DeveloperSettings = DeveloperSettings()
    users: UserSettings = UserSettings()
    hmr: HmrSettings = HmrSettings()
    privacy: PrivacySettings = PrivacySettings()
    policy: PolicySettings = PolicySettings()
    network: NetworkSettings = NetworkSettings()
    budget: Budgets = Budgets()
    plugins: PluginSettings = msgspec.field(default_factory=PluginSettings)

    def __post_init__(self) -> None:
        for table in ("market", "developers", "users"):
            given = getattr(self, table)
            if self.kind == "hmr" and given != type(given)():
                raise InputError(f'The [{table}] table has no effect when kind = "hmr". Remove it.')

    def check_code(self) -> None:
        """Import what the learners name. This runs users' code, so reading a stored run never calls it."""
        for learner in (*self.developers.learners, *self.hmr.learners):
            if hasattr(learner, "check"):
                learner.check()

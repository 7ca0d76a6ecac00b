"""A market study of chosen methods only. A run would add `default` and `random`, or else every method."""

from collections.abc import Sequence

from wareyard.api.run import make_study
from wareyard.protocol.roster import SETUP
from wareyard.scenarios.config.loading import Plan
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.study import Study


def study_of(plan: Plan, dataset: Dataset, others: Sequence[str], baselines: bool = False) -> Study:
    """Its lanes are the set-up, the scenario's own method, and then the `others` in this order."""
    study = make_study(plan, dataset, compare=True, baselines=baselines)
    by_name = {lane.name: lane for lane in study.lanes}
    study.lanes = [by_name[name] for name in (SETUP, plan.scenario.market.method, *others)]
    return study

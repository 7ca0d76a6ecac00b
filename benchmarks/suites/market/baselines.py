"""Markets of twins beside FedAvg and pooled training, with all the bytes of each. Seed 0."""

from typing import Any

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.market.repeat import Repeat, in_per_cent
from wareyard.protocol.roster import SETUP

SCENARIOS = ("flights", "digits-market", "living-market")


def measure(setup: Setup, name: str) -> dict[str, Any]:
    repeat = Repeat(setup, name, 0)
    (summary, _), lanes = repeat.traced(repeat.study({}, ("default", "fedavg")))
    losses = in_per_cent(summary)
    return {
        "rates": summary["metric"] != "RMSE",
        "loss": {method: losses[method] for method in ("default", "fedavg", "pooled")},
        "bytes": {"default": lanes[SETUP] + lanes["default"], "fedavg": lanes["fedavg"]},
    }


CASES = [Case(f"baselines/{name}", measure, (name,), 30) for name in SCENARIOS]

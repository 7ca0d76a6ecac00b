"""Markets of twins beside FedAvg and pooled training, with all the bytes of each. Seed 0."""

from typing import Any

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.market.repeat import Repeat, in_per_cent
from wareyard.protocol.roster import SETUP

SECONDS = {"flights": 25, "digits-market": 4, "living-market": 20}
SCENARIOS = tuple(SECONDS)


def measure(setup: Setup, name: str) -> dict[str, Any]:
    repeat = Repeat(setup, name, 0)
    (summary, _), lanes = repeat.traced(repeat.study({}, ("default", "fedavg")))
    losses = in_per_cent(summary)
    return {
        "rates": summary["metric"] != "RMSE",
        "loss": {method: losses[method] for method in ("default", "fedavg", "pooled")},
        "bytes": {"default": lanes[SETUP] + lanes["default"], "fedavg": lanes["fedavg"]},
    }


CASES = [
    Case(f"baselines/{name}", measure, (name,), seconds, quick=name == "digits-market")
    for name, seconds in SECONDS.items()
]

"""Accuracy and exposure of HMR and its rivals. Exposure is `members_found` in audit.json."""

from dataclasses import replace

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.privacy.runs import Json, Run

SEEDS = {"digits": range(5), "fashion-2c": range(2), "fashion-100": range(2)}
SECONDS = {"digits": 15, "fashion-2c": 100, "fashion-100": 200}
WITHOUT_THE_PAPER = {"fashion-100"}  # Its traffic grows with the square of the peers.


def measure(setup: Setup, scenario: str, seed: int) -> Json:
    setup = replace(setup, data=None) if scenario == "digits" else setup
    run = Run(setup, scenario, {}, seed, compare=scenario not in WITHOUT_THE_PAPER, baselines=True)
    lanes, found = run.summary()["calibration"], run.audit()["members_found"]
    return {
        lane: {
            "accuracy": figures["accuracy"],
            "found": found[lane]["share"],
            "by": "{observer}: {method}, {payload}".format(**found[lane]),
            "in_collusion": found[lane]["with_coalitions"]["share"],
        }
        for lane, figures in lanes.items()
    }


SUITE = Suite(
    [
        Case(f"exposure/{name}/{seed}", measure, (name, seed), SECONDS[name], ("data",) * (name != "digits"))
        for name, seeds in SEEDS.items()
        for seed in seeds
    ],
    {},
)

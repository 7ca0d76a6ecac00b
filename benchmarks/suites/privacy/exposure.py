"""Accuracy and exposure of HMR and its rivals. Exposure is `members_found` in audit.json."""

from dataclasses import replace
from statistics import fmean

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import listed, table
from benchmarks.suites.privacy.runs import Json, Run, Values

SEEDS = {"digits": range(5), "fashion-2c": range(2), "fashion-100": range(2)}
SECONDS = {"digits": 15, "fashion-2c": 100, "fashion-100": 200}
LANES = {"default": "Default", "paper": "Paper", "fedavg": "FedAvg", "statistics": "Statistics"}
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


def _mean(values: Values, scenario: str, lane: str, figure: str) -> float:
    return fmean(values[f"exposure/{scenario}/{seed}"][lane][figure] for seed in SEEDS[scenario])


def exposure(values: Values) -> str:
    def cell(scenario: str, lane: str) -> str:
        if lane == "paper" and scenario in WITHOUT_THE_PAPER:
            return "–"
        found, accuracy = (_mean(values, scenario, lane, figure) for figure in ("found", "accuracy"))
        return f"{found:.1%} ({accuracy:.1%})"

    rows = [
        [f"`{name}`", str(len(seeds)), *(cell(name, lane) for lane in LANES)] for name, seeds in SEEDS.items()
    ]
    return table(["Scenario", "Seeds", *LANES.values()], rows)


def collusion(values: Values) -> str:
    return f"{_mean(values, 'fashion-100', 'default', 'in_collusion'):.1%}"


def exposes_less(values: Values) -> str:
    """The other methods that give away less than the default."""
    lower = {
        name: [
            title
            for lane, title in LANES.items()
            if lane in values[f"exposure/{name}/0"]
            and _mean(values, name, lane, "found") < _mean(values, name, "default", "found")
        ]
        for name in SEEDS
    }
    return listed([f"`{name}`" for name, rivals in lower.items() if rivals])


SUITE = Suite(
    [
        Case(f"exposure/{name}/{seed}", measure, (name, seed), SECONDS[name], ("data",) * (name != "digits"))
        for name, seeds in SEEDS.items()
        for seed in seeds
    ],
    {"hmr-exposure": exposure, "hmr-collusion": collusion, "hmr-exposes-more": exposes_less},
)

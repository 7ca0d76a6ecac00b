"""How often the market names the part of the data that a user's rows come from, with the defaults."""

from dataclasses import replace
from statistics import fmean

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.privacy.runs import Json, Run, Values, own_findings

SEEDS = range(3)


def named(audit: Json) -> Json:
    """The market's best attack: the share of users that it is right about, and a blind guess's."""
    attacks = (f for f in own_findings(audit) if (f["observer"], f["attack"]) == ("market", "population"))
    best = max(attacks, key=lambda each: each["rate"])
    return {"right": best["rate"], "blind": best["baseline_rate"], "users": best["parties"]}


def measure(setup: Setup, seed: int) -> Json:
    """Reference models play no part in the attacks on users, so none is trained."""
    return named(Run(replace(setup, data=None), "flights", {}, seed).audit(effort=0))


def population(values: Values) -> str:
    right, blind = (fmean(values[f"population/{seed}"][key] for seed in SEEDS) for key in ("right", "blind"))
    return f"{right:.0%} of the time, where guessing gets {blind:.0%}"


SUITE = Suite(
    [Case(f"population/{seed}", measure, (seed,), 25) for seed in SEEDS], {"population": population}
)

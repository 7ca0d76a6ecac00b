"""The blocks of docs/results/hmr.md, and HMR's sentences in the README."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from benchmarks.figures.markdown import between, listed, percent, table
from benchmarks.suites.hmr.scenarios import SCENARIOS, SPLITS, UNSEEN
from benchmarks.suites.hmr.ways import name_of
from wareyard.report.toolkit.text import size

Values = Mapping[str, Any]
RIVALS = {"fedavg": "FedAvgM", "statistics": "summed statistics"}
CONTESTED = [name for name, each in SCENARIOS.items() if each.choosing]
WITH_PAPER = [name for name, each in SCENARIOS.items() if "paper" in each.ways]
FAR = 1.5  # points below pooled training


def seeds(values: Values, scenario: str, way: str, key: str = "accuracy") -> list[float]:
    """A figure for each seed. A rival that does not apply on some seed has none."""
    if way in RIVALS:
        found = [run[key] for run in values[f"hmr-rivals/{scenario}"][way]]
        return [] if None in found else found
    if way in ("before", "pooled"):
        return seeds(values, scenario, "default", way)
    count = SCENARIOS[scenario].ways["default" if way == "no-rows" else way].seeds
    return [values[name_of(scenario, seed)][way][key] for seed in range(count)]


def mean(values: Values, scenario: str, way: str, key: str = "accuracy") -> float:
    return fmean(seeds(values, scenario, way, key))


def lead(values: Values, scenario: str, way: str, other: str) -> float:
    """In points."""
    return 100 * (mean(values, scenario, way) - mean(values, scenario, other))


def _with_rows(values: Values, scenario: str, way: str) -> str:
    return f"{percent(seeds(values, scenario, way))} ({mean(values, scenario, way, 'examples'):.0f})"


def accuracy(values: Values) -> str:
    rows = []
    for scenario in CONTESTED:
        counts = [each.seeds for way, each in SCENARIOS[scenario].ways.items() if way in ("default", "paper")]
        equal = (seeds(values, scenario, way) for way in ("no-rows", *RIVALS))
        rows.append(
            [
                f"`{scenario}`",
                "/".join(map(str, dict.fromkeys(counts))),
                f"{100 * mean(values, scenario, 'before'):.1f}",
                _with_rows(values, scenario, "paper") if scenario in WITH_PAPER else "–",
                _with_rows(values, scenario, "default"),
                percent(seeds(values, scenario, "pooled")),
                f"{mean(values, scenario, 'no-rows', 'bytes') / 1e6:.3g}",
                *(percent(each) if each else "–" for each in equal),
            ]
        )
    heads = ["Scenario", "Seeds", "Uncalibrated", "Paper", "Default", "Pooled"]
    return table([*heads, "MB", "No rows", "FedAvgM", "Statistics"], rows)


def paper_bytes(values: Values) -> str:
    ratios = [mean(values, s, "paper", "bytes") / mean(values, s, "default", "bytes") for s in WITH_PAPER]
    return between(ratios)


def gap_closed(values: Values) -> str:
    shares = {s: lead(values, s, "default", "before") / lead(values, s, "pooled", "before") for s in UNSEEN}
    return listed([f"{share:.0%} on `{scenario}`" for scenario, share in shares.items()])


def all_rows(values: Values) -> str:
    asked = [name for name, each in SCENARIOS.items() if "all-rows" in each.ways]
    return listed([f"{_with_rows(values, scenario, 'all-rows')} on `{scenario}`" for scenario in asked])


def crowds(values: Values) -> str:
    lines = {
        "100 peers": ("fashion-100", "no-rows"),
        "No relay": ("fashion-100", "no-relay"),
        "Three learners": ("fashion-100", "three-kinds"),
        "Broadcast": ("fashion-100", "broadcast"),
        "1,000 peers": ("fashion-1000", "no-rows"),
    }
    rows = (
        [
            label,
            str(len(seeds(values, *run))),
            percent(seeds(values, *run)),
            f"{mean(values, *run, 'bytes') / 1e6:.3g}",
            f"{mean(values, *run, 'seconds'):.0f}",
        ]
        for label, run in lines.items()
    )
    return table(["Run", "Seeds", "Accuracy", "MB", "Virtual seconds"], rows)


def growth(values: Values) -> str:
    few, many = (mean(values, scenario, "no-rows", "bytes") for scenario in ("fashion-100", "fashion-1000"))
    return f"{many / few:.1f}"


def _ahead(values: Values, way: str, ours: str, scenarios: list[str], by: float = 0) -> dict[str, float]:
    """The scenarios in which `way` leads ours by more than so many points, the worst first."""
    leads = {s: lead(values, s, way, ours) for s in scenarios if seeds(values, s, way)}
    return {s: leads[s] for s in sorted(leads, key=leads.get, reverse=True) if leads[s] > by}


def _where(leads: Mapping[str, float]) -> str:
    names = [f"`{s}` ({points:.{1 if points >= 0.05 else 2}f})" for s, points in leads.items()]
    return listed(names) if names else "no scenario"


def losses(values: Values) -> str:
    far = _ahead(values, "pooled", "default", list(SCENARIOS), FAR)
    fedavg, statistics = (_where(_ahead(values, rival, "no-rows", CONTESTED)) for rival in RIVALS)
    unlimited = values["hmr-unlimited/digits"]
    broadcast, default = (_with_rows(values, "handwriting", way) for way in ("broadcast-rows", "default"))
    lines = [
        f"Pooled training leads the default by over {FAR} points on {_where(far)}.",
        f"The paper's method leads it on {_where(_ahead(values, 'paper', 'default', WITH_PAPER))}.",
        f"At equal bytes, FedAvgM leads on {fedavg}, and the statistics on {statistics}.",
        f"Given {size(fmean(run['bytes'] for run in unlimited))}, the statistics reach "
        f"{percent([run['accuracy'] for run in unlimited])} on `digits`.",
        f"On `handwriting`, Broadcast with rows has {broadcast}, against the default's {default}.",
    ]
    return "\n".join(f"- {line}" for line in lines)


def readme_splits(values: Values) -> str:
    ours, paper = (max(lead(values, s, "pooled", way) for s in SPLITS) for way in ("no-rows", "paper"))
    accuracies = between([mean(values, s, "no-rows") for s in SPLITS], ".1%")
    rows = between([mean(values, s, "paper", "examples") for s in SPLITS], ".0f")
    return (
        f"With no raw row sent, the accuracy on six splits of Fashion-MNIST is {accuracies}, at most "
        f"{ours:.1f} points below pooled training, where the paper's method sends {rows} rows and is up to "
        f"{paper:.1f} below."
    )


def readme_crowd(values: Values) -> str:
    ours, fedavg, statistics, pooled = (
        mean(values, "fashion-100", w) for w in ("no-rows", *RIVALS, "pooled")
    )
    spent = size(mean(values, "fashion-100", "no-rows", "bytes"))
    return (
        f"Among 100 peers, with {spent} for each method, the accuracy is {ours:.1%}, against {fedavg:.1%} "
        f"for FedAvg with momentum and {statistics:.1%} for summed statistics; pooled training has "
        f"{pooled:.1%}."
    )


def readme_losses(values: Values) -> str:
    beaten = {s for rival in RIVALS for s in _ahead(values, rival, "no-rows", CONTESTED)}
    worst = max(lead(values, s, r, "no-rows") for s in CONTESTED for r in RIVALS if seeds(values, s, r))
    pixels = [name for name, each in SCENARIOS.items() if "torch" in each.needs]
    short = between([lead(values, scenario, "pooled", "default") for scenario in pixels])
    most = f", by up to {worst:.1f} points" if beaten else ""
    return (
        f"With CNNs on pixels, HMR is {short} points below pooled training, and at equal bytes a rival is "
        f"ahead on {len(beaten)} of {len(CONTESTED)} scenarios{most}."
    )


BLOCKS = {
    "hmr-accuracy": accuracy,
    "hmr-paper-bytes": paper_bytes,
    "hmr-gap-closed": gap_closed,
    "hmr-all-rows": all_rows,
    "hmr-crowds": crowds,
    "hmr-growth": growth,
    "hmr-losses": losses,
    "readme-hmr": readme_splits,
    "readme-hmr-crowd": readme_crowd,
    "readme-hmr-losses": readme_losses,
}

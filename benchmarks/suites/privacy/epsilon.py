"""Loss and leakage against `privacy.epsilon`, on the bundled Bank and Beijing."""

from collections.abc import Callable
from functools import partial
from statistics import fmean

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import table
from benchmarks.suites.privacy.population import named
from benchmarks.suites.privacy.runs import Json, Run, Values, own_findings
from wareyard.audit.attacks.trials import try_mechanisms
from wareyard.progress import SILENT
from wareyard.report.toolkit import charts
from wareyard.report.toolkit.axes import Axis
from wareyard.scenarios.config.loading import make_plan

SECONDS = {"bank": 18, "beijing": 35}  # for a run; its audit takes twice as long
EPSILONS = (16, 8, 4, 2, 1, 0.5)
SEEDS = range(3)
# The seeds that are audited, by ε. From 16 down the attacks do little better than guessing.
AUDITED = {None: (0,), 16: (0,), 8: SEEDS, 1: (0,)}
PLANTED = 20


def _settings(epsilon: float | None) -> Json:
    return {"privacy.epsilon": epsilon} if epsilon else {}


def measure(setup: Setup, name: str, epsilon: float | None, seed: int) -> Json:
    run = Run(setup, name, _settings(epsilon), seed)
    summary = run.summary()
    figures = {"loss": summary["loss"]["default"], "estimate": summary["estimates"]["default"]["ratio"]}
    if seed not in AUDITED.get(epsilon, ()):
        return figures
    audit = run.audit()
    found = max(each.get("tpr_at_1_percent", 0) for each in own_findings(audit))
    return figures | {"found": found, "population": named(audit)}


def planted(setup: Setup, epsilon: float | None) -> float:
    """The lower bound on ε. Planted rows harm the models, so it has a run of its own."""
    audit = Run(setup, "bank", _settings(epsilon) | {"privacy.planted": PLANTED}).audit()
    return max(each.get("epsilon_from_planted", 0) for each in own_findings(audit))


def trials(setup: Setup, epsilon: float) -> float:
    """The highest lower bound that an audit's trials give for either task. They need no run."""
    scenario = make_plan({"privacy": {"epsilon": epsilon}}).scenario
    tried = (each for classes in (True, False) for each in try_mechanisms(scenario, classes, 1, SILENT))
    return max(each.epsilon_lower_bound for each in tried)


def _mean(values: Values, name: str, epsilon: float | None, figure: str = "loss") -> float:
    return fmean(values[f"epsilon/{name}/{epsilon}/{seed}"][figure] for seed in SEEDS)


def _cost(values: Values, name: str, epsilon: float) -> float:
    return _mean(values, name, epsilon) / _mean(values, name, None) - 1


def _audits(values: Values, epsilon: float | None) -> list[Json]:
    return [values[f"epsilon/{name}/{epsilon}/{seed}"] for name in SECONDS for seed in AUDITED[epsilon]]


def _found(values: Values, epsilon: float | None) -> float:
    return max(each["found"] for each in _audits(values, epsilon))


def against_epsilon(values: Values) -> str:
    def audited(epsilon: float | None) -> list[str]:
        if epsilon not in AUDITED:
            return ["–", "–"]
        return [f"{_found(values, epsilon):.1%}", f"{values[f'epsilon/planted/{epsilon}']:.2f}"]

    bank, beijing = (_mean(values, name, None) for name in SECONDS)
    rows = [["None", f"{bank:.2%}", f"{beijing:.1f}", *audited(None), "–"]]
    for epsilon in EPSILONS:
        costs = [f"{_cost(values, name, epsilon):+.0%}" for name in SECONDS]
        rows.append([f"{epsilon:g}", *costs, *audited(epsilon), f"{values[f'epsilon/trials/{epsilon}']:.2f}"])
    return table(["ε", "Bank: error", "Beijing: RMSE", "Found", "Planted", "Trials"], rows)


def estimates(values: Values) -> str:
    ratios = [_mean(values, name, epsilon, "estimate") for name in SECONDS for epsilon in EPSILONS]
    return f"{min(ratios):.1f} to {max(ratios):.1f}"


def population(values: Values) -> str:
    right = {at: fmean(each["population"]["right"] for each in _audits(values, at)) for at in (8, 1)}
    return " and ".join(f"{share:.0%} at ε = {epsilon}" for epsilon, share in right.items())


def readme(values: Values) -> str:
    low, high = sorted(_cost(values, name, 8) for name in SECONDS)
    return (
        f"At ε = 8 the best attack finds at most {_found(values, 8):.1%} of members, against up to "
        f"{_found(values, None):.1%} with no ε and 1% by guessing, for {low:.0%} to {high:.0%} more loss"
    )


def _line(name: str, height: Callable[[float], float]) -> charts.Series:
    return charts.Series(name, [charts.Point(epsilon, height(epsilon)) for epsilon in sorted(EPSILONS)])


def loss_picture(values: Values) -> str:
    lines = [_line(name.capitalize(), partial(_cost, values, name)) for name in SECONDS]
    more = Axis("more loss than with no ε", "percent", include=(0,))
    return charts.plot("loss", "What ε costs", lines, Axis("stated ε", log=True), more).svg


def bounds_picture(values: Values) -> str:
    lines = [
        _line("lower bound from trials", lambda at: values[f"epsilon/trials/{at}"]),
        _line("stated", float),
    ]
    up = Axis("ε", include=(0,))
    return charts.plot("bounds", "Lower bounds on ε", lines, Axis("stated ε", log=True), up).svg


def _cases() -> list[Case]:
    runs = [
        Case(
            f"epsilon/{name}/{epsilon}/{seed}",
            measure,
            (name, epsilon, seed),
            seconds * (3 if seed in AUDITED.get(epsilon, ()) else 1),
            ("data",),
        )
        for epsilon in (None, *EPSILONS)
        for seed in SEEDS
        for name, seconds in SECONDS.items()
    ]
    return [
        *runs,
        *(Case(f"epsilon/trials/{each}", trials, (each,), 8) for each in EPSILONS),
        *(Case(f"epsilon/planted/{each}", planted, (each,), 55, ("data",)) for each in AUDITED),
    ]


SUITE = Suite(
    _cases(),
    {
        "against-epsilon": against_epsilon,
        "private-estimates": estimates,
        "private-population": population,
        "readme-epsilon": readme,
    },
    {"results/privacy-loss.svg": loss_picture, "results/privacy-bounds.svg": bounds_picture},
)

"""One developer adds a fully grown tree to its linear model. The policy should name it, and it alone."""

from collections import defaultdict
from typing import Any, NamedTuple

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import listed
from benchmarks.suites.privacy.runs import Json, Run, Values
from wareyard.scenarios.config.loading import ScenarioSource


class Market(NamedTuple):
    """`limit` is the policy's `max_auc`. It lies above what the market leaks with no tree, on seed 100."""

    title: str
    scenario: ScenarioSource
    settings: dict[str, Any]
    tree: str
    limit: float
    seconds: float


def _generated(parts: int, seconds: float) -> Market:
    data = {"source": "generated", "task": "regression", "users": {"count": 20}}
    scenario = {"data": data | {"generated": {"parts": parts, "rows": 200}}}
    return Market("on generated data", scenario, {}, "Regressor", 0.9, seconds)


_COARSE = {"data.max_rows": 1000, "specification.min_rows_per_point": 100}
MARKETS = {
    "generated-50": _generated(50, 8),
    "generated-3000": _generated(3000, 250),
    "beijing": Market("on Beijing", "beijing", {"data.max_rows": 375}, "Regressor", 0.75, 20),
    "bank": Market("on Bank", "bank", _COARSE, "Classifier", 0.7, 10),
}


def measure(setup: Setup, name: str, with_tree: bool) -> Json:
    market = MARKETS[name]
    grown = {"kind": "estimator", "path": f"sklearn.tree.DecisionTree{market.tree}"}
    cast = {"developers.learners": ["linear", grown], "developers.shares": [1, 1e-6]}
    cast = cast if with_tree else {key: each[:1] for key, each in cast.items()}
    run = Run(setup, market.scenario, market.settings | cast | {"policy.max_auc": market.limit})
    broken = run.audit()["policy"]["broken"]
    return {
        "developers": len(run.trace.roster.names("developer")),
        "trees": [developer for developer, sent in run.submissions().items() if len(sent.models) > 1],
        "broken": bool(broken),
        "named": sorted({party for each in broken for party in each["parties"]}),
    }


def _outcome(grown: Json, plain: Json) -> str:
    if plain["broken"]:
        return "is broken even without the tree"
    if not grown["broken"]:
        return "misses it"
    return "names it alone" if grown["named"] == grown["trees"] else "is broken but does not name it alone"


def grown_tree(values: Values) -> str:
    places = defaultdict(list)
    for name, market in MARKETS.items():
        grown, plain = (values[f"grown-tree/{name}/{each}"] for each in ("with", "without"))
        places[_outcome(grown, plain)].append(f"{grown['developers']:,} {market.title}")
    return ", but ".join(f"{outcome} among {listed(each)}" for outcome, each in places.items())


SUITE = Suite(
    [
        Case(
            f"grown-tree/{name}/{'with' if with_tree else 'without'}",
            measure,
            (name, with_tree),
            market.seconds,
            ("data",) if isinstance(market.scenario, str) else (),
            quick=name == "generated-50" and with_tree,
        )
        for name, market in MARKETS.items()
        for with_tree in (True, False)
    ],
    {"grown-tree": grown_tree},
)

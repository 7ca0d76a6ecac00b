"""What each of the default method's ideas buys, what it spends, and how it bears bad learnwares."""

from statistics import fmean
from typing import Any
from unittest.mock import patch

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.direct import play_directly
from benchmarks.suites.market.even import SEEDS, TWINS
from benchmarks.suites.market.repeat import Repeat, Settings, in_per_cent, needs
from wareyard.market.search.sketch.descent import GuidedDescent
from wareyard.market.search.sketch.search import SketchSearch
from wareyard.methods.rkme.rkhs import empirical, inner_products, squared_norms

ELSI = "elsi-traverse"
SMALL = {"market.ratio": 0.4}
POOR, FALSE = {"developers.poor": 0.2}, {"developers.false_specifications": 0.2}
SCREEN = {"market.screen": True}
BAD = {
    "honest": {},
    "poor": POOR,
    "poor, screened": POOR | SCREEN,
    "false": FALSE,
    "false, screened": FALSE | SCREEN,
}
WITH_BAD = ("beijing", "mushroom")


def measure(setup: Setup, name: str) -> dict[str, Any]:
    repeat = Repeat(setup, name, 0)
    found = {"spending": _spending(repeat)}
    if name in WITH_BAD:
        methods = "default", ELSI, "rkme-task"
        found["bad"] = {key: _losses(repeat, settings, *methods) for key, settings in BAD.items()}
    return found


def descent(setup: Setup) -> dict[str, Any]:
    """How often the anchors that a user is sent include its nearest specification."""
    study = Repeat(setup, "mushroom-species", 0).study({"developers.learners": ["linear"]}, ("default", ELSI))
    summary, details = play_directly(study, 0)
    known = list(study.homes[0].state.catalogue.specifications.values())
    users = [empirical(rows.X, study.terms.gamma) for _, rows in study.dataset.users]
    nearest = (squared_norms(known) - 2 * inner_products(users, known)).argmin(axis=1)
    found: dict[str, Any] = {"specifications": len(known)}
    for method, queries in details["queries"].items():
        sent = [query["anchors"] for query in queries]
        found[method] = {
            "reached": fmean(map(list.__contains__, sent, nearest.tolist())),
            "anchors": fmean(map(len, sent)),
            "most anchors": max(map(len, sent)),
            "loss": in_per_cent(summary)[method],
        }
    return found


def mixtures(setup: Setup) -> dict[str, float]:
    """Users who mix three parts, with the oracle."""
    repeat = Repeat(setup, "mushroom", 0, {"data.users.mix": 3})
    return in_per_cent(repeat.direct({}, ("default", ELSI)).summary)


def _losses(repeat: Repeat, settings: Settings, *methods: str) -> dict[str, float]:
    losses = in_per_cent(repeat.direct(settings, methods).summary)
    return {method: losses[method] for method in (*methods, "default-single") if method in losses}


def _spending(repeat: Repeat) -> dict[str, Any]:
    """With cold caches. ELSI sends float32, as in the paper."""
    (full, _), _ = repeat.traced(repeat.study({"users.known_labels": 10}, ("default", ELSI)))
    budget = {"budget.query.bytes": int(full["query_bytes"][ELSI] / 50), "market.models": 1}
    (held, _), _ = repeat.traced(repeat.study(budget))
    ways = {ELSI: (full, ELSI), "default": (full, "default"), "a fiftieth": (held, "default")}
    return {"ten labels": in_per_cent(full)["default-labelled"]} | {
        name: {"loss": in_per_cent(summary)[method], "query": summary["query_bytes"][method]}
        for name, (summary, method) in ways.items()
    }


def _follow_the_weights(
    self: GuidedDescent, by_place: dict[int, float], zeta: float, _: int | None = None
) -> None:
    """The paper's reading of a reply: the weights are the mixture, and heavy nodes' children come next."""
    self.zeta, self.shares = zeta, {self.sent[place]: weight for place, weight in by_place.items()}
    heavy = sorted(self.shares, key=self.shares.get, reverse=True)
    self.ranked = list(dict.fromkeys([*heavy, *self._index.children([*heavy, *self.sent]), *self.sent]))


def ablation(setup: Setup, name: str, seed: int) -> dict[str, float]:
    """The loss with one idea taken away."""
    repeat = Repeat(setup, name, seed)

    def alone(settings: Settings) -> float:
        return _losses(repeat, {**SMALL, "market.models": 1, **settings}, "default")["default"]

    found = _losses(repeat, SMALL, "default") | {"no labels": alone({"developers.labels": False})}
    with patch.object(SketchSearch, "_shortlist", return_value=None):
        found["no shortlist"] = alone({})
    with patch.multiple(GuidedDescent, learn=_follow_the_weights, settled=False):
        found["no decoding"] = alone({})
    return found


CASES = [
    *(
        Case(f"ablation/{name}/{seed}", ablation, (name, seed), 12, needs(name))
        for seed in SEEDS
        for name in TWINS
    ),
    *(Case(f"ideas/{name}", measure, (name,), 25, needs(name)) for name in TWINS),
    Case("ideas/descent", descent, (), 40, ("data",)),
    Case("ideas/mixtures", mixtures, (), 20, ("data",)),
]

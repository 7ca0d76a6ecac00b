"""Who came where in a market's run: everyone's loss, the order of the methods, and tests between any two."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from wareyard.methods.paired import paired_test
from wareyard.report.run import Run
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.statistics import Interval, mean_interval, reach_of
from wareyard.report.verdicts import BASELINES, BOUNDED, SHARES, Test, turned, untested

ByUser = Mapping[str, float | None]

# Other uses of what the default method's queries bring home, which cost no further messages.
VARIANTS = {"default-single": "loss_single", "default-labelled": "loss_labelled"}


def loss_axis(metric: str) -> Axis:
    return Axis(metric, "percent" if metric in SHARES else "number")


def last_losses(queries: Sequence[Mapping[str, Any]], key: str = "loss") -> ByUser:
    """A user's loss is that of its last visit."""
    return {query["user"]: query[key] for query in queries}


def interval_over(values: Iterable[float | None], metric: str = "") -> Interval:
    return mean_interval([value for value in values if value is not None], metric in BOUNDED)


def paired_by_user(ours: ByUser, theirs: ByUser, users: Sequence[Mapping[str, Any]]) -> Test | None:
    """Our loss less theirs, as the scorer tests it. An older run does not say which `users` share a part."""
    pairs = [(ours.get(user["name"]), theirs.get(user["name"]), user.get("parts")) for user in users]
    both = [(a - b, parts) for a, b, parts in pairs if a is not None and b is not None]
    if not both:
        return None
    gaps, sources = zip(*both, strict=True)
    return paired_test(gaps, sources if all(sources) else None)._asdict()


def is_level(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-9)


class Standings:
    """`loss` has everything that has a mean loss. `ranked` has the methods among those, the best first.

    A method is a lane that is no baseline. The oracle and the default's variants do not compete.
    """

    def __init__(self, run: Run) -> None:
        self._run, summary = run, run.summary
        self.metric: str = summary["metric"]
        self.queries: Mapping[str, Sequence[Mapping[str, Any]]] = run.details["queries"]
        self.users: Sequence[Mapping[str, Any]] = run.details["users"]
        self.lanes = list(self.queries)
        self.own = self.lanes[0]
        self.by_user = {lane: last_losses(queries) for lane, queries in self.queries.items()}
        for name, loss in summary["loss"].items():
            if name in VARIANTS:
                self.by_user[name] = last_losses(self.queries["default"], VARIANTS[name])
            elif name not in self.by_user and loss is not None:
                self.by_user[name] = {user["name"]: user[name] for user in self.users}
        self.loss = {
            name: interval_over(each.values(), self.metric)
            for name, each in self.by_user.items()
            if summary["loss"][name] is not None
        }
        self.baselines = [name for name in self.loss if name in BASELINES and name != self.own]
        self.methods = [lane for lane in self.lanes if lane not in BASELINES or lane == self.own]
        self.ranked = self._ranked()
        self.winners = [name for name in self.ranked if is_level(self.mean(name), self.mean(self.ranked[0]))]
        self.axis = loss_axis(self.metric)
        if self.ranked:
            self.axis = replace(self.axis, reach=reach_of(self.loss.values(), self.mean(self.ranked[0])))

    def mean(self, name: str) -> float:
        return self.loss[name][0]

    def show(self, name: str) -> str:
        return self.axis.result(self.mean(name))

    def style(self, name: str) -> int | None:
        """A lane looks the same in every figure, and a variant like its lane."""
        lane = "default" if name in VARIANTS else name
        return self.lanes.index(lane) if lane in self.lanes else None

    def test(self, one: str, other: str) -> Test:
        """One's loss less the other's. The summary's own test comes first, so that the two agree."""
        paired = self._run.summary.get("paired", {})
        if test := paired.get(one, {}).get(other):
            return dict(test)
        if test := paired.get(other, {}).get(one):
            return turned(test)
        found = paired_by_user(self.by_user[one], self.by_user[other], self.users)
        return found or untested(self.mean(one) - self.mean(other))

    def _ranked(self) -> list[str]:
        ranked = sorted(
            (m for m in self.methods if m in self.loss), key=lambda m: float(f"{self.mean(m):.10g}")
        )
        # A method that learnt from known labels has its mean on other rows. The test is on the same ones.
        tests = self._run.summary.get("paired", {}).get(self.own, {})
        rivals = [name for name in ranked if name != self.own]
        if rivals and all(tests.get(name, {}).get("rows") == "unlabelled" for name in rivals):
            ahead = [name for name in rivals if tests[name]["difference"] > 0]
            return [*ahead, self.own, *(name for name in rivals if name not in ahead)]
        return ranked

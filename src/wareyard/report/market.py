"""A market's results: how good the users' models are, what finding them cost, and how the search went."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wareyard.report import comparisons, evolution, verdicts
from wareyard.report.run import Run
from wareyard.report.toolkit import text
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cell, Figure, Headline, Section, Table
from wareyard.report.toolkit.charts import Bar, Point, Series, bars, plot
from wareyard.report.toolkit.statistics import mean_interval, pareto_front
from wareyard.report.tree import draw_tree

QUERY_BYTES = Axis("bytes a query", "bytes", log=True)
EXPOSURE = Axis("exposure", include=(0, 0.1))

_INTERVALS = "with 95% intervals over users"
# Other uses of what the default method's queries bring home, which cost no further messages.
_VARIANTS = {"default-single": "loss_single", "default-labelled": "loss_labelled"}
_ENDINGS = {
    "failed": "failed",
    "cut_short": "cut short",
    "nothing_fits": "found no fit",
    "untrusted": "untrusted",
}


def loss_axis(metric: str) -> Axis:
    return Axis(metric, "percent" if metric in verdicts.SHARES else "number")


def last_losses(queries: Sequence[Mapping[str, Any]], key: str = "loss") -> dict[str, float]:
    """A user's loss is that of its last visit."""
    return {query["user"]: query[key] for query in queries}


def sections(run: Run) -> list[Section]:
    if run.summary["loss"]["oracle"] is None:
        return [Section("Result", ["The market holds no learnware that the users can run.", *_refused(run)])]
    results = _Results(run)
    tree = [draw_tree(run.details["tree"])] if run.details["tree"] else []
    return [
        Section(
            "Result",
            [*comparisons.lead(run.summary), results.losses(), results.table(), results.by_user()],
            results.headlines(),
        ),
        *comparisons.sections(run.summary),
        Section("Cost", [results.against_bytes(), results.against_exposure(), *results.by_visit()]),
        Section("Search", [*results.zeta(), *tree, *_refused(run)]),
        *evolution.sections(run),
    ]


class _Results:
    def __init__(self, run: Run) -> None:
        self._summary, self._details, self._audit = run.summary, run.details, run.audit
        self._builds_on = run.trace.builds_on
        self._axis = loss_axis(run.summary["metric"])
        self._queries: Mapping[str, Sequence[Mapping[str, Any]]] = run.details["queries"]
        self._methods = list(self._queries)
        self._by_user = {method: last_losses(queries) for method, queries in self._queries.items()}
        for variant, key in _VARIANTS.items():
            if variant in run.summary["loss"]:
                self._by_user[variant] = last_losses(self._queries["default"], key)
        for name, loss in run.summary["loss"].items():
            if name not in self._by_user and loss is not None:
                self._by_user[name] = {user["name"]: user[name] for user in run.details["users"]}
        self._loss = {name: interval_over(each.values()) for name, each in self._by_user.items()}
        self._sample = run.summary.get("oracle_sample")

    def headlines(self) -> list[Headline]:
        method, show, summary = self._methods[0], self._axis.show, self._summary
        counts = summary["queries"][method]
        troubles = [f"{counts[key]:,} {words}" for key, words in _ENDINGS.items() if counts.get(key)]
        references = [name for name in ("oracle", "random") if name in self._loss and name != method]
        names = {"oracle": "oracle of a sample"} if self._sample else {}
        return [
            Headline(
                show(self._loss[method][0]),
                f"{self._axis.label}, {method}",
                ", ".join(f"{names.get(name, name)} {show(self._loss[name][0])}" for name in references),
            ),
            Headline(
                text.in_bytes(summary["query_bytes"][method]),
                "a query",
                f"and {text.in_bytes(summary['delivery_bytes'][method])} for the models",
            ),
            Headline(
                f"{summary['query_seconds'][method]:.3g} s",
                "a query, in virtual time",
                ", ".join([f"{counts['total']:,} queries", *troubles]),
            ),
            Headline(f"{summary['learnwares']:,}", "learnwares", "in the market at the end"),
        ]

    def losses(self) -> Figure:
        items = [
            Bar(name, *loss, self._style("default" if name in _VARIANTS else name))
            for name, loss in self._loss.items()
        ]
        caption = (
            f"Mean {self._axis.label} on the users' own rows, {_INTERVALS}. "
            "The oracle is each user's best single model in hindsight."
        )
        if self._sample:
            method = self._methods[0]
            caption += (
                f" It is scored on a sample of {self._sample['users']:,} users, on whom {method} has "
                f"{self._axis.show(self._sample['loss'][method])}."
            )
        if self._summary.get("evolution"):
            caption += " The oracle may choose any model that the market ever held."
        if learner := self._details.get("pooled_learner"):
            caption += f" Pooled is one model ({learner}), trained on all the developers' rows together."
        if "average" in self._loss:
            caption += (
                f" Average is the mean answer of {self._details['averaged_models']:,} of the market's models."
            )
        if "constant" in self._loss:
            caption += " Constant is the best single answer for the developers' rows."
        if "own-labels" in self._loss:
            caption += " Own-labels is trained on a user's known labels alone, and scored on its other rows."
        if "default-single" in self._loss:
            caption += " Default-single is the default method held to one model a user."
        if "default-labelled" in self._loss:
            caption += " Default-labelled also uses each user's known labels."
        return bars("loss", caption, sorted(items, key=lambda bar: bar.value), self._axis)

    def table(self) -> Table:
        costs = {
            "query_bytes": "bytes a query",
            "delivery_bytes": "bytes of models",
            "query_seconds": "seconds",
        }
        rows: list[Sequence[Cell]] = [
            (
                method,
                self._loss[method][0],
                *(self._summary[key][method] for key in costs),
                *(self._summary["queries"][method].get(key, 0) for key in _ENDINGS),
                sum(self._summary["traffic"]["by_lane"].get(lane, 0) for lane in self._builds_on(method)),
            )
            for method in self._methods
        ]
        caption = (
            "Each method's means, and counts of its queries that ended badly. "
            "A user left without a model is scored as by a blind pick. "
            "Bytes in all are those of every party, with the set-up if the method uses it."
        )
        return Table(
            "methods",
            caption,
            ("method", self._axis.label, *costs.values(), *_ENDINGS.values(), "bytes in all"),
            rows,
        )

    def by_user(self) -> Table:
        rows: list[Sequence[Cell]] = [
            (user, *(each[user] for each in self._by_user.values())) for user in self._by_user["oracle"]
        ]
        caption = f"Each user's {self._axis.label}"
        return Table("loss-by-user", caption, ("user", *self._by_user), rows, folded=True)

    def against_bytes(self) -> Figure:
        caption = f"Loss against the mean bytes of a query, both ways and without the models, {_INTERVALS}."
        caption += " Submissions and training are not in a query: the table of methods counts them."
        return self._against("loss-bytes", caption, self._summary["query_bytes"], QUERY_BYTES)

    def against_exposure(self) -> Block:
        if not self._audit:
            return "Run “wareyard audit” on this folder to add loss against exposure."
        if all(self._audit["exposure"].get(method) is None for method in self._methods):
            return "The audit could not measure exposure: it lacked the data, or had too few held-out rows."
        caption = (
            "Loss against exposure: the advantage (2·AUC − 1) of the best membership attack on each "
            f"method's messages after the set-up, {_INTERVALS}."
        )
        return self._against("loss-exposure", caption, self._audit["exposure"], EXPOSURE)

    def by_visit(self) -> list[Block]:
        visits = {method: range(len(self._details["loss_by_visit"][method])) for method in self._methods}
        if max(map(len, visits.values())) < 2:
            return []
        figures: list[Block] = []
        for key, axis in (("loss", self._axis), ("query_bytes", QUERY_BYTES)):
            series = [
                Series(
                    method,
                    [
                        Point(v + 1, *interval_over(q[key] for q in each if q["visit"] == v))
                        for v in visits[method]
                    ],
                )
                for method, each in self._queries.items()
            ]
            caption = f"Mean {axis.label} on each of a user's visits, {_INTERVALS}."
            figures.append(
                plot(f"{key.replace('_', '-')}-by-visit", caption, series, Axis("visit", "count"), axis)
            )
        return figures

    def zeta(self) -> list[Block]:
        series = [
            Series(method, _by_round(descents), style=self._style(method))
            for method, queries in self._queries.items()
            if (descents := [query["zetas"] for query in queries if query["zetas"] and query["visit"] == 0])
        ]
        caption = (
            "ζ, the distance from a user's specification to its best mixture of anchors, on the first visit, "
            f"{_INTERVALS}. A user who has finished keeps its last value."
        )
        axes = Axis("round", "count"), Axis("mean ζ", include=(0,))
        return [plot("zeta", caption, series, *axes)] if series else []

    def _against(self, name: str, caption: str, costs: Mapping[str, float | None], axis: Axis) -> Figure:
        points = [Point(cost, *self._loss[m], m) for m in self._methods if (cost := costs.get(m)) is not None]
        worst = max((point.y for point in points if point.label != "random"), default=math.inf)
        if off_scale := [point for point in points if point.y > 2 * worst >= 0]:  # It would flatten the rest.
            points.remove(off_scale[0])
            caption += f" A random pick, at {self._axis.show(off_scale[0].y)}, is off the scale."
        series = [Series(point.label, [point], "points", self._style(point.label)) for point in points]
        if len(points) > 1:
            series.append(Series("Pareto front", pareto_front(points), "front"))
            caption += " The grey line is the Pareto front."
        return plot(name, caption, series, axis, self._axis, {"oracle": self._loss["oracle"][0]})

    def _style(self, method: str) -> int | None:
        return self._methods.index(method) if method in self._methods else None


def interval_over(values: Iterable[float | None]) -> tuple[float, float | None, float | None]:
    return mean_interval([value for value in values if value is not None])


def _by_round(descents: Sequence[Sequence[float]]) -> list[Point]:
    return [
        Point(index + 1, *mean_interval([descent[min(index, len(descent) - 1)] for descent in descents]))
        for index in range(max(map(len, descents)))
    ]


def _refused(run: Run) -> list[Block]:
    columns = ("developer", "reason", "learnwares")
    rows = [[refusal[column] for column in columns] for refusal in run.details["refused"]]
    return [Table("admission", "Learnwares that the market did not admit.", columns, rows)] if rows else []

"""A market's results: how good the users' models are, what finding them cost, and how the search went."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from wareyard.report import text
from wareyard.report.axes import Axis
from wareyard.report.blocks import Block, Figure, Headline, Section, Table
from wareyard.report.charts import Bar, Point, Series, bars, plot
from wareyard.report.run import Run
from wareyard.report.statistics import mean_interval, pareto_front
from wareyard.report.tree import draw_tree

_INTERVALS = "with 95% intervals over users"


def loss_axis(task: str) -> Axis:
    return Axis("error rate", "percent") if task == "classification" else Axis("RMSE")


def sections(run: Run) -> list[Section]:
    results = _Results(run)
    return [
        Section("Result", [results.losses(), results.table(), results.by_user()], results.headlines()),
        Section("Cost", [*results.against_bytes(), *results.against_exposure()]),
        Section("Search", [*results.zeta(), *_tree(run.details["tree"])]),
    ]


class _Results:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._axis = loss_axis(run.details["task"])
        self._methods: list[str] = list(run.details["answers"])
        self._bytes: Mapping[str, float] = run.summary["query_bytes"]
        # The mean is the summary's own, so that the page and the file agree to the last digit.
        self._loss = {
            name: (run.summary["loss"][name], *mean_interval(losses)[1:])
            for name, losses in run.details["loss"].items()
        }

    def headlines(self) -> list[Headline]:
        method, show = self._methods[0], self._axis.show
        answers = Counter(self._run.details["answers"][method])
        others = ", ".join(
            f"{count:,} {answer}" for answer, count in answers.items() if answer != "delivered"
        )
        references = [
            f"{name} {show(self._loss[name][0])}" for name in ("oracle", "random") if name in self._loss
        ]
        return [
            Headline(show(self._loss[method][0]), f"{self._axis.label}, {method}", ", ".join(references)),
            Headline(text.size(self._bytes[method]), "a query", "both ways, without the models"),
            Headline(f"{answers['delivered']:,} of {answers.total():,}", "searches completed", others),
            Headline(f"{self._run.summary['learnwares']:,}", "learnwares", "admitted to the market"),
        ]

    def losses(self) -> Figure:
        items = [Bar(name, *loss, self._style(name)) for name, loss in self._loss.items()]
        caption = (
            f"Mean {self._axis.label} on the users' own rows, {_INTERVALS}. "
            "The oracle is each user's best single model in hindsight."
        )
        return bars("loss", caption, sorted(items, key=lambda bar: bar.value), self._axis)

    def table(self) -> Table:
        answers = {method: Counter(each) for method, each in self._run.details["answers"].items()}
        endings = sorted({ending for counts in answers.values() for ending in counts})
        rows = [
            (method, *self._loss[method], self._bytes[method], *(counts[ending] for ending in endings))
            for method, counts in answers.items()
        ]
        columns = ("method", self._axis.label, "low", "high", "bytes a query", *endings)
        return Table("methods", "Each method, and how its users' searches ended.", columns, rows)

    def by_user(self) -> Table:
        losses = self._run.details["loss"]
        rows = list(zip(self._run.details["users"], *losses.values(), strict=True))
        return Table("loss-by-user", f"Each user's {self._axis.label}", ("user", *losses), rows, folded=True)

    def against_bytes(self) -> list[Block]:
        caption = f"Loss against the mean bytes of a query, without the delivered models, {_INTERVALS}."
        return [self._against("loss-bytes", caption, self._bytes, Axis("bytes a query", "bytes", log=True))]

    def against_exposure(self) -> list[Block]:
        if not self._run.audit:
            return ["Run wareyard audit on this folder to add loss against exposure."]
        caption = f"Loss against the best attack's advantage on what each method reveals, {_INTERVALS}."
        axis = Axis("exposure", include=(0, 1))
        return [self._against("loss-exposure", caption, self._run.audit["exposure"], axis)]

    def zeta(self) -> list[Block]:
        series = [
            Series(method, _by_round(descents), style=self._style(method))
            for method, descents in self._run.details["zeta"].items()
            if any(descents)
        ]
        caption = (
            f"ζ, the distance from a user's specification to its best mixture of anchors, {_INTERVALS}. "
            "A user who has finished keeps its last value."
        )
        axes = Axis("round", "count"), Axis("mean ζ", include=(0,))
        return [plot("zeta", caption, series, *axes)] if series else []

    def _against(self, name: str, caption: str, costs: Mapping[str, float | None], axis: Axis) -> Figure:
        points = [Point(cost, *self._loss[m], m) for m in self._methods if (cost := costs.get(m)) is not None]
        series = [Series(point.label, [point], "points", self._style(point.label)) for point in points]
        if len(points) > 1:
            series.append(Series("Pareto front", pareto_front(points), "front"))
            caption += " The grey line is the Pareto front."
        levels = {name: loss[0] for name, loss in self._loss.items() if name not in self._methods}
        return plot(name, caption, series, axis, self._axis, levels)

    def _style(self, method: str) -> int | None:
        return self._methods.index(method) if method in self._methods else None


def _by_round(descents: Sequence[Sequence[float]]) -> list[Point]:
    begun = [descent for descent in descents if descent]
    return [
        Point(index + 1, *mean_interval([descent[min(index, len(descent) - 1)] for descent in begun]))
        for index in range(max(map(len, begun)))
    ]


def _tree(nodes: Sequence[Mapping[str, Any]]) -> list[Block]:
    return [draw_tree(nodes)] if nodes else []

"""What a run returns, and its headline as a small table."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from wareyard.api.export import json_lines
from wareyard.errors import InputError
from wareyard.folders import RunFolder
from wareyard.protocol.trace.reader import Trace
from wareyard.report.details import read_details
from wareyard.report.verdicts import loss_style

if TYPE_CHECKING:
    import pandas

_SIZES = ("query_bytes", "delivery_bytes")
_QUERY_COLUMNS = (
    "user",
    "visit",
    "loss",
    "learnwares",
    "estimate",
    "interval",
    "trusted",
    "zeta",
    "fits",
    "cut_short",
    "failure",
    *_SIZES,
    "seconds",
)
_IN_OLDER_RUNS = {"interval": None, "trusted": True}


@dataclass(frozen=True)
class Result:
    """What a run returns. `summary` is the content of `folder`/summary.json."""

    summary: dict[str, Any]
    folder: Path

    @property
    def digest(self) -> str:
        return self.summary["digest"]

    def losses(self) -> "pandas.DataFrame":
        """A row for each method and baseline: its loss and bytes, or in HMR its accuracy and examples."""
        return _frame(_methods(self.summary)).set_index("method")

    def queries(self) -> "pandas.DataFrame":
        """A row for each method, user and visit of a market, with that user's oracle loss."""
        details = read_details(self._market("queries").details, "market")
        oracle = {user["name"]: user["oracle"] for user in details["users"]}
        return _frame(
            {"method": method, **{key: query[key] for key in _QUERY_COLUMNS}, "oracle": oracle[query["user"]]}
            for method, queries in details["queries"].items()
            for query in (_IN_OLDER_RUNS | each for each in queries)
        )

    def comparisons(self) -> "pandas.DataFrame":
        """A row for each other method and baseline: the run's own method's loss less its, paired by user."""
        self._market("paired comparisons")
        if "paired" not in self.summary:
            raise InputError("Runs made before wareyard 0.3.0 have no paired comparisons. Run it again.")
        return _frame(
            {"method": method, "against": rival, **test}
            for method, rivals in self.summary["paired"].items()
            for rival, test in rivals.items()
        )

    def split(self) -> "pandas.DataFrame":
        """A row for each row of the data and each party that held it, or for `nobody`. It is private.

        `row` is its position in your table, from 0, or with several files or frames in its own `table`.
        `role` is developer, user or nobody, and `known` says whether the `party` knew the row's label.
        """
        from wareyard.api.private_frames import split_frame

        return split_frame(self._market("developers and users"))

    def predictions(self, method: str | None = None) -> "pandas.DataFrame":
        """A row for each row of each user that a method served, by default the run's own. It is private.

        `method` is any name under `loss` but the oracle, and a user's last successful visit counts. `table`,
        `row` and `known` are as in `split`. `truth` and `prediction` are in the table's own labels or units.
        `scored` is false if the method was trained on the row, or the metric is undefined for the user.
        `p(CLASS)` is a class's probability, or NaN if the method gave none.
        """
        from wareyard.api.private_frames import predictions_frame

        return predictions_frame(self._market("users' predictions"), method)

    def messages(self) -> "pandas.DataFrame":
        """A row for each message and recipient, with the fields that `wareyard trace` exports."""
        trace = Trace(self.folder)
        return _frame(map(msgspec.json.decode, json_lines(trace, trace.messages(), payloads=False)))

    def _market(self, wanted: str) -> RunFolder:
        if self.summary["kind"] == "hmr":
            raise InputError(f"An HMR run has no {wanted}. See losses() and messages().")
        return RunFolder(self.folder)

    def __repr__(self) -> str:
        return (
            f"Result({self.summary['scenario']!r}, digest={self.digest[:12]}…, folder={str(self.folder)!r})"
        )

    def _repr_html_(self) -> str:
        heading, *rows = headline(self.summary)
        cells = [("th", heading), *(("td", row) for row in rows)]
        body = "".join(f"<tr>{''.join(f'<{t}>{html.escape(c)}</{t}>' for c in row)}</tr>" for t, row in cells)
        return f"<table><caption>{html.escape(str(self.folder))}</caption>{body}</table>"


def _frame(rows: Iterable[dict[str, Any]]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(list(rows))


def _methods(summary: dict[str, Any]) -> list[dict[str, Any]]:
    if summary["kind"] != "hmr":
        return [
            {"method": method, "loss": loss, **{key: summary[key].get(method) for key in _SIZES}}
            for method, loss in summary["loss"].items()
        ]
    accuracy = summary["accuracy"]
    outcomes = {
        "uncalibrated": {"accuracy": accuracy["before"]},
        **summary["calibration"],
        "pooled": {"accuracy": accuracy["pooled"]},
    }
    return [
        {"method": method, **{key: outcome.get(key) for key in ("accuracy", "examples", "bytes")}}
        for method, outcome in outcomes.items()
    ]


def headline(summary: dict[str, Any]) -> list[list[str]]:
    """A row of headings, and then a row for each method and each baseline."""
    if summary["kind"] == "hmr":
        headings, style = ["method", "accuracy", "examples sent", "bytes"], ".2%"
    else:
        headings = ["method", summary["metric"], "bytes a query", "bytes delivered"]
        style = loss_style(summary["metric"])
    rows = (row.values() for row in _methods(summary))
    return [
        headings,
        *(
            [name, _figure(score, style), *(_figure(n, ",.0f") for n in counts)]
            for name, score, *counts in rows
        ),
    ]


def _figure(value: float | None, style: str) -> str:
    return "–" if value is None else format(value, style).rstrip(".")

"""What a run returns, and its headline as a small table."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from wareyard.api.export import json_lines
from wareyard.errors import InputError
from wareyard.folders import DETAILS_FORMAT, RunFolder, read_json
from wareyard.protocol.trace.reader import Trace

if TYPE_CHECKING:
    import pandas

_SIZES = ("query_bytes", "delivery_bytes")
_QUERY_COLUMNS = (
    "user",
    "visit",
    "loss",
    "learnwares",
    "estimate",
    "zeta",
    "fits",
    "cut_short",
    "failure",
    *_SIZES,
    "seconds",
)


@dataclass(frozen=True)
class Result:
    """`summary` is the content of `folder`/summary.json."""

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
        if self.summary["kind"] == "hmr":
            raise InputError("An HMR run has no queries. See losses() and messages().")
        details = read_json(RunFolder(self.folder).details, DETAILS_FORMAT)
        oracle = {user["name"]: user["oracle"] for user in details["users"]}
        return _frame(
            {"method": method, **{key: query[key] for key in _QUERY_COLUMNS}, "oracle": oracle[query["user"]]}
            for method, queries in details["queries"].items()
            for query in queries
        )

    def messages(self) -> "pandas.DataFrame":
        """A row for each message and recipient, with the fields that `wareyard trace` exports."""
        trace = Trace(self.folder)
        return _frame(map(msgspec.json.decode, json_lines(trace, trace.messages(), payloads=False)))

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
        style = "#.4g" if summary["data"]["task"] == "regression" else ".2%"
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

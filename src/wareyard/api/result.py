"""What a run returns, and its headline as a small table."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Result:
    """`summary` is the content of `folder`/summary.json."""

    summary: dict[str, Any]
    folder: Path

    @property
    def digest(self) -> str:
        return self.summary["digest"]

    def __repr__(self) -> str:
        return (
            f"Result({self.summary['scenario']!r}, digest={self.digest[:12]}…, folder={str(self.folder)!r})"
        )

    def _repr_html_(self) -> str:
        heading, *rows = headline(self.summary)
        cells = [("th", heading), *(("td", row) for row in rows)]
        body = "".join(f"<tr>{''.join(f'<{t}>{html.escape(c)}</{t}>' for c in row)}</tr>" for t, row in cells)
        return f"<table><caption>{html.escape(str(self.folder))}</caption>{body}</table>"


def headline(summary: dict[str, Any]) -> list[list[str]]:
    """A row of headings, and then a row for each method or stage."""
    if summary["kind"] == "hmr":
        accuracy = summary["accuracy"]
        return [["predictor", "accuracy"], *([stage, _figure(accuracy[stage], ".2%")] for stage in accuracy)]
    regression = summary["data"]["task"] == "regression"
    rows = [["method", "RMSE" if regression else "error rate", "bytes a query"]]
    for method, loss in summary["loss"].items():
        size = summary["query_bytes"].get(method)
        rows.append([method, _figure(loss, "#.4g" if regression else ".2%"), _figure(size, ",.0f")])
    return rows


def _figure(value: float | None, style: str) -> str:
    return "–" if value is None else format(value, style).rstrip(".")

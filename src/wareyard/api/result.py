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
    """A row of headings, and then a row for each method and each baseline."""
    return _accuracies(summary) if summary["kind"] == "hmr" else _losses(summary)


def _losses(summary: dict[str, Any]) -> list[list[str]]:
    style = "#.4g" if summary["data"]["task"] == "regression" else ".2%"
    rows = [["method", summary["metric"], "bytes a query", "bytes delivered"]]
    for method, loss in summary["loss"].items():
        sizes = (summary[key].get(method) for key in ("query_bytes", "delivery_bytes"))
        rows.append([method, _figure(loss, style), *(_figure(size, ",.0f") for size in sizes)])
    return rows


def _accuracies(summary: dict[str, Any]) -> list[list[str]]:
    accuracy = summary["accuracy"]
    rows = [
        ("uncalibrated", accuracy["before"], None, None),
        *((name, c["accuracy"], c["examples"], c["bytes"]) for name, c in summary["calibration"].items()),
        ("pooled", accuracy["pooled"], None, None),
    ]
    return [
        ["method", "accuracy", "examples sent", "bytes"],
        *(
            [name, _figure(share, ".2%"), *(_figure(n, ",.0f") for n in counts)]
            for name, share, *counts in rows
        ),
    ]


def _figure(value: float | None, style: str) -> str:
    return "–" if value is None else format(value, style).rstrip(".")

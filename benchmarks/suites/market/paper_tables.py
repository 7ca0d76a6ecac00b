"""The tables and figures of `paper.py`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from paper_results import (
    DATA_SETS,
    LEVEL,
    PUBLISHED,
    RATIOS,
    Losses,
    Result,
    contests,
    paired_losses,
    paired_p,
)

from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Figure
from wareyard.report.toolkit.charts import Point, Series, plot
from wareyard.report.toolkit.text import size

OURS = ("default-single", "default")
METHODS = (*PUBLISHED, *OURS)

# The means in Table 1 of Liu, Tan and Zhou (2024), by ratio and in the order of `PUBLISHED`.
TABLE_1 = {
    "postures": (
        (52.20, 42.34, 42.44, 33.93, 33.93),
        (51.72, 36.62, 36.34, 27.45, 27.45),
        (51.56, 31.40, 31.16, 22.15, 22.03),
        (51.59, 23.43, 23.43, 11.08, 11.27),
    ),
    "bank": (
        (15.53, 15.98, 15.00, 12.41, 12.38),
        (15.20, 15.25, 14.32, 11.75, 11.74),
        (15.06, 14.93, 14.26, 12.19, 12.17),
        (14.83, 14.64, 14.13, 12.11, 12.31),
    ),
    "mushroom": (
        (44.09, 30.64, 30.47, 22.27, 22.22),
        (43.94, 26.10, 24.93, 20.38, 21.20),
        (43.67, 21.18, 19.76, 15.74, 15.67),
        (43.66, 16.90, 16.29, 6.23, 6.29),
    ),
    "m5": (
        (3.28, 4.17, 2.33, 2.26, 2.22),
        (3.35, 4.80, 2.28, 2.22, 2.19),
        (3.28, 4.28, 2.23, 2.21, 2.16),
        (3.36, 5.25, 2.19, 2.14, 2.14),
    ),
}


def write_tables(results: Sequence[Result], out: Path) -> str:
    """Write tables.md and figures/*.svg, and return the tables."""
    losses = paired_losses(results)
    sections = [_losses(losses), _beside_the_paper(losses), *_contests(losses), _costs(results)]
    text = "\n\n".join(sections) + "\n"
    (out / "figures").mkdir(parents=True, exist_ok=True)
    (out / "tables.md").write_text(text, encoding="utf-8")
    for data in dict.fromkeys(data for data, _ in losses):
        for figure in _figures(data, [each for each in results if each.data == data]):
            (out / "figures" / f"{figure.numbers.name}.svg").write_text(figure.svg, encoding="utf-8")
    return text


def _table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (columns, ["---"] * len(columns), *rows)]
    return "\n".join([f"### {title}", "", *lines])


def _shown(data: str, loss: float) -> str:
    return f"{100 * loss if DATA_SETS[data] else loss:z.2f}"


def _losses(losses: Losses) -> str:
    def entry(data: str, cell: dict[str, np.ndarray], method: str) -> str:
        if method not in cell:
            return ""
        values = cell[method]
        text = _shown(data, values.mean()) + (
            f" ± {_shown(data, values.std(ddof=1))}" if len(values) > 1 else ""
        )
        if values.mean() == min(cell[each].mean() for each in METHODS if each in cell) and method != "oracle":
            text = f"**{text}**"
        contenders = [cell[each] for each in PUBLISHED[:3] if each in cell]
        ahead = [values.mean() < other.mean() and paired_p(values, other) < LEVEL for other in contenders]
        return f"○ {text}" if method.startswith("elsi") and ahead and all(ahead) else text

    columns = (*METHODS, "oracle")
    rows = [
        (data, f"{ratio:.0%}", str(len(cell["oracle"])), *(entry(data, cell, method) for method in columns))
        for (data, ratio), cell in losses.items()
    ]
    return _table("Loss: error in percent, or RMSE", ("Data", "Ratio", "Repeats", *columns), rows)


def _beside_the_paper(losses: Losses) -> str:
    rows = [
        (
            data,
            f"{ratio:.0%}",
            *(
                f"{theirs:.2f} / {_shown(data, cell[method].mean()) if method in cell else ''}"
                for method, theirs in zip(PUBLISHED, TABLE_1[data][RATIOS.index(ratio)], strict=True)
            ),
        )
        for (data, ratio), cell in losses.items()
        if data in TABLE_1
    ]
    return _table("The paper's Table 1 / ours", ("Data", "Ratio", *PUBLISHED), rows)


def _contests(losses: Losses) -> Iterator[str]:
    for method in OURS:
        if not (played := contests(losses, method)):
            continue
        columns = ("Data", "Ratio", "Best published", "Its regret", "Our regret", "p", "Holm's p", "Verdict")
        rows = [
            (
                each.data,
                f"{each.ratio:.0%}",
                each.rival,
                _shown(each.data, each.rival_regret),
                _shown(each.data, each.regret),
                f"{each.p:.2g}",
                f"{each.adjusted_p:.2g}",
                each.verdict,
            )
            for each in played
        ]
        yield _table(f"{method} against the best published method", columns, rows)
        by_data = {each.data: [other for other in played if other.data == each.data] for each in played}
        shares = {
            data: sum(each.regret for each in cells) / sum(each.rival_regret for each in cells)
            for data, cells in by_data.items()
        }
        listed = ", ".join(f"{data} {share:z.2f}" for data, share in shares.items())
        yield f"Its regret as a share of that method's: {listed}; mean {fmean(shares.values()):.2f}."


def _costs(results: Sequence[Result]) -> str:
    whole = [each for each in results if each.ratio == 1 and each.query_bytes is not None]
    lanes, rows = (*PUBLISHED, "default"), []
    for data in DATA_SETS:
        runs = [[each for each in whole if (each.data, each.method) == (data, method)] for method in lanes]
        if any(runs):
            cells = [
                f"{size(fmean(r.query_bytes for r in run))} + {size(fmean(r.delivery_bytes for r in run))}"
                if run
                else ""
                for run in runs
            ]
            rows.append((data, str(next(filter(None, runs))[0].learnwares), *cells))
    table = _table("Bytes a query + bytes delivered, in the whole market", ("Data", "Models", *lanes), rows)
    failed = sum(each.failed for each in results if each.method in lanes)
    return f"{table}\n\nQueries that ended without a model: {failed}."


def _figures(data: str, results: Sequence[Result]) -> Iterator[Figure]:
    loss = Axis("Error rate", "percent") if DATA_SETS[data] else Axis("RMSE")
    models = Axis("Learnwares in the market", "count")
    single = [each for each in results if len(each.losses) == 1]

    # Random would flatten every other line, and the table has it.
    growth = _series(
        (each.method, each.learnwares, each.losses[0]) for each in single if each.method != "random"
    )
    oracle = {(each.learnwares, each.seed): each.oracle for each in single}
    growth += _series(("oracle", count, value) for (count, _), value in oracle.items())
    yield plot(f"growth-{data}", f"{data}: the same users as the market grows", growth, models, loss)

    returning = [each for each in results if len(each.losses) > 1]
    if visits := _series(
        (each.method, n, value) for each in returning for n, value in enumerate(each.losses, 1)
    ):
        yield plot(
            f"visits-{data}",
            f"{data}: the same users as their queries refine the market",
            visits,
            Axis("Visit", "count"),
            loss,
        )

    timed = [each for each in single if each.market_seconds is not None and each.method != "random"]
    if times := _series(
        (each.method, each.learnwares, 1000 * (each.market_seconds + each.user_seconds)) for each in timed
    ):
        yield plot(
            f"time-{data}",
            f"{data}: processor time for a query",
            times,
            models,
            Axis("Milliseconds a query", log=True),
        )


def _series(samples: Iterable[tuple[str, float, float]]) -> list[Series]:
    """From (method, x, y): each method's mean y at each x. The table has the deviations."""
    grouped: dict[str, dict[float, list[float]]] = {}
    for method, x, y in samples:
        grouped.setdefault(method, {}).setdefault(x, []).append(y)
    return [
        Series(method, [Point(x, fmean(ys)) for x, ys in sorted(grouped[method].items())], style=style)
        for style, method in enumerate(("oracle", *METHODS[1:]))
        if method in grouped
    ]

"""The sweep of the budget guide: three methods on a slow link, by the bytes that a query may take."""

import wareyard
from benchmarks.figures.cases import Case, Setup

SEEDS = range(3)
METHODS = ("default", "elsi-traverse", "rkme-task")
BUDGETS = (1000, 2000, 5000, 20_000, 50_000)
KEPT = (
    *("loss", "loss.oracle", "query_bytes", "delivery_bytes", "query_seconds"),
    *("queries.cut_short", "queries.failed", "queries.total"),
)


def measure(setup: Setup, seed: int) -> dict[str, dict[str, list[float]]]:
    """By method and column of the sweep's table, in the order of `BUDGETS`."""
    table = wareyard.sweep(
        "flights",
        out=setup.scratch / "sweep",
        vary={"market.method": METHODS, "budget.query.bytes": BUDGETS},
        settings={"network.preset": "mobile", "seed": seed},
        backend="local",
        progress=False,
    ).sort_values("budget.query.bytes")
    return {method: rows[list(KEPT)].to_dict("list") for method, rows in table.groupby("market.method")}


CASES = [Case(f"budget/{seed}", measure, (seed,), 60) for seed in SEEDS]

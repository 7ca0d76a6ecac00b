"""A default search at ten times the user's rows, through `wareyard.Market`.

The market has 40 linear models of 20 columns. A time is the processor time of one thread for both sides of a
query, of which the market's part is a few hundredths of a second. It is the least of three, each on new rows.
"""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from benchmarks.figures.cases import Case, Setup, Suite

TASKS, COLUMNS, ROWS, REPEATS = 40, 20, 20_000, 3


def times(_: Setup, rows: int) -> list[float]:
    """The seconds at these rows, and at ten times as many."""
    from wareyard import Market, Specification
    from wareyard.models.graph import dense_model

    rng, market = np.random.default_rng(0), Market()
    centres = rng.normal(size=(TASKS, COLUMNS))
    for centre in centres:
        model = dense_model([(rng.normal(size=(COLUMNS, 1)), np.zeros(1))], softmax=False)
        market.submit(model.onnx, Specification.fit(centre + rng.normal(size=(1000, COLUMNS))))

    def seconds(count: int) -> float:
        X, start = centres[0] + rng.normal(size=(count, COLUMNS)), time.process_time()
        market.search(X)
        return time.process_time() - start

    seconds(1000)  # It pays for imports and indexing.
    return np.min([[seconds(rows), seconds(10 * rows)] for _ in range(REPEATS)], axis=0).tolist()


def sentence(values: Mapping[str, Any]) -> str:
    short, long = values["user-rows"]
    return f"{10 * ROWS:,} rows searches in {long:.1f} s, {long / short:.1f} times as long as with {ROWS:,}"


SUITE = Suite([Case("user-rows", times, (ROWS,), 10, timed=True)], {"user-rows": sentence})

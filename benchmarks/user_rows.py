"""A user's time at ten times the rows, through `wareyard.Market`, beside another version's.

    python benchmarks/user_rows.py --against RELEASE/src

The market has 40 linear models of 20 columns. A time is the processor time of one thread for both sides of a
query, of which the market's part is a few hundredths of a second. It is the least of `--repeats`, each on new
rows. The other version runs only the first case, once, since it may take minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from wareyard import Market, Specification
from wareyard.models.graph import dense_model

TASKS, COLUMNS, LABELS = 40, 20, 50


def predict(market, X):
    market.search(X[:500]).predict(X, combined=True)


CASES = {
    "A default search": lambda market, X: market.search(X),
    "ELSI-traverse": lambda market, X: market.search(X, "elsi-traverse"),
    "Fitting a specification": lambda market, X: Specification.fit(X),
    "Combined predictions, after a small search": predict,
    f"A default search, and {LABELS} labels": lambda market, X: market.search(X).with_labels(
        X[:LABELS], X[:LABELS, 0]
    ),
}


def measure(sizes, cases, repeats):
    rng, market = np.random.default_rng(0), Market()
    centres = rng.normal(size=(TASKS, COLUMNS))
    for centre in centres:
        model = dense_model([(rng.normal(size=(COLUMNS, 1)), np.zeros(1))], softmax=False)
        market.submit(model.onnx, Specification.fit(centre + rng.normal(size=(1000, COLUMNS))))

    def seconds(case, rows):
        X, start = centres[0] + rng.normal(size=(rows, COLUMNS)), time.process_time()
        CASES[case](market, X)
        return time.process_time() - start

    for case in cases:
        seconds(case, 1000)  # It pays for imports and indexing.
        yield case, np.min([[seconds(case, rows) for rows in sizes] for _ in range(repeats)], axis=0).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--against", metavar="SRC", help="the folder that holds the other version's package")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--as-other", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    sizes = options.rows, 10 * options.rows
    if options.as_other:
        print(json.dumps(next(measure(sizes, CASES, 1))))
        return

    def show(case, seconds):
        print(f"| {case} | {seconds[0]:.2f} | {seconds[1]:.2f} | {seconds[1] / seconds[0]:.1f} |", flush=True)

    print(f"| Work | {sizes[0]:,} rows, s | {sizes[1]:,} rows, s | Ratio |\n|---|---|---|---|")
    for found in measure(sizes, CASES, options.repeats):
        show(*found)
    if options.against:
        command = [sys.executable, __file__, "--as-other", "--rows", str(options.rows)]
        case, seconds = json.loads(
            subprocess.check_output(command, env=os.environ | {"PYTHONPATH": options.against})
        )
        show(f"{case}, in the other version", seconds)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

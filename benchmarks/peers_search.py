"""A search among 1,000 learnwares, the user's work included, beside the learnware package's.

Set its environment up as in peers.py, add what its market imports, and run this in the same way:

    learnware/bin/pip install pandas tqdm scikit-learn joblib fire psutil sqlalchemy shortuuid docker \\
        rapidfuzz langdetect portalocker lightgbm transformers trl datasets peft lm_eval
    python benchmarks/peers_search.py --learnware learnware/bin/python

Both sides search the same specifications, of 100 points each, for the same users, on one thread. The package
is timed on its user's specification and its statistical searcher, without its database or semantic filter.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import measure

from wareyard import Specification
from wareyard.scenarios.data.generated import clustered_tasks
from wareyard.scenarios.data.settings import Generated

DEVELOPER_ROWS, USER_ROWS, USERS = 2000, (200, 2000), 20


def write_tasks(path, count):
    """For each user, two samples of its task: one for a first search, and one for a second."""
    rows = DEVELOPER_ROWS + 2 * max(USER_ROWS)
    *X, y = (each.values for each in clustered_tasks(Generated(count, rows), 0).columns.values())
    X, y = np.stack(X, axis=1).reshape(count, rows, -1), y.reshape(count, rows)
    X = (X - X.mean(axis=(0, 1), dtype=np.float64)) / X.std(axis=(0, 1), dtype=np.float64)
    own = slice(DEVELOPER_ROWS)
    fitted = [Specification.fit(each[own]) for each in X]
    points, weights = np.zeros((count, 100, X.shape[2])), np.zeros((count, 100))
    for task, each in enumerate(fitted):
        points[task, : len(each.weights)], weights[task, : len(each.weights)] = each.points, each.weights
    slopes = [
        np.linalg.lstsq(np.c_[a[own], np.ones(DEVELOPER_ROWS)], b[own])[0] for a, b in zip(X, y, strict=True)
    ]
    users = np.random.default_rng(0).choice(count, USERS, replace=False)
    samples = X[users, DEVELOPER_ROWS:].reshape(USERS, 2, max(USER_ROWS), -1)
    np.savez(path, points=points, weights=weights, slopes=slopes, users=users, samples=samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--learnware", metavar="PYTHON", required=True)
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    print("| User's rows | Search | wareyard, ms | learnware, ms | Times faster | Task found | By it |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_tasks(tasks := Path(folder, "tasks.npz"), options.count)
        for rows in USER_ROWS:
            sides = {"wareyard": sys.executable, "learnware": options.learnware}
            found = [measure(python, "peers_find.py", side, tasks, rows) for side, python in sides.items()]
            for name, *passes in zip(("cold", "warm"), *found, strict=True):
                ours, theirs = (1000 * statistics.median(each["seconds"]) for each in passes)
                hits = " | ".join(f"{each['hits']} of {USERS}" for each in passes)
                print(
                    f"| {rows:,} | {name} | {ours:.1f} | {theirs:.0f} | {theirs / ours:.1f} | {hits} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()

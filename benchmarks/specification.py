"""How closely, how quickly and how discreetly a specification describes its rows.

python benchmarks/specification.py DATA_FOLDER
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from wareyard import Specification
from wareyard.methods.rkme.rkhs import empirical, inner_products, mmd_squared
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import make_plan


def mixture(rows, seed):
    """Eight unit Gaussians in 20 columns, with means of standard deviation 2, standardised."""
    rng = np.random.default_rng(seed)
    means = rng.normal(scale=2, size=(8, 20))
    X = means[rng.integers(8, size=rows)] + rng.normal(size=(rows, 20))
    return (X - X.mean(axis=0)) / X.std(axis=0)


def measure(X, gamma, min_rows):
    """Points, near copies among them, the smallest cell, MMD² and processor milliseconds."""
    start = time.process_time()
    fitted = Specification.fit(X, gamma=gamma, min_rows_per_point=min_rows)
    milliseconds = 1000 * (time.process_time() - start)
    copies, cell = exposure(X, fitted.points)
    return len(fitted.points), copies, cell, mmd_squared(fitted, empirical(X, gamma)), milliseconds


def exposure(X, points):
    """The near copies among the points, and the rows in the smallest cell."""
    rows = np.unique(X, axis=0)
    distances = cdist(points, rows)
    # A near copy is closer to a row than a quarter of the way to that row's nearest neighbour.
    neighbours = np.partition(cdist(rows[distances.argmin(axis=1)], rows), 1, axis=1)[:, 1]
    copies = (distances.min(axis=1) < neighbours / 4).sum()
    return copies, np.bincount(distances.argmin(axis=0), minlength=len(distances)).min()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    cases = {
        "Mixture, 2,000 × 20, 10 draws": ([mixture(2000, seed) for seed in range(10)], 0.1),
        "Mixture, 20,000 × 20, 2 draws": ([mixture(20_000, seed) for seed in range(2)], 0.1),
    }
    for name in ("bank", "mushroom"):
        dataset = make_plan(name, data=folder).load_data()
        cases[f"{name}, {len(dataset.parts)} parts"] = (
            [part.train.X for part in dataset.parts],
            dataset.schema.gamma,
        )
    print("| Rows | Rule | Points | Near copies | Smallest cell | MMD², mean | MMD², worst | CPU ms |")
    print("|---|---|---|---|---|---|---|---|")
    for label, (tables, gamma) in cases.items():
        for min_rows in (10, 1):
            points, copies, cells, mmd, ms = np.transpose([measure(X, gamma, min_rows) for X in tables])
            print(
                f"| {label} | {min_rows} | {points.mean():.0f} | {copies.sum() / points.sum():.1%} "
                f"| {cells.min():.0f} | {mmd.mean():.4f} | {mmd.max():.4f} | {ms.mean():.0f} |"
            )
    fitted = [Specification.fit(mixture(2000, seed)) for seed in range(10)] * 10
    start = time.process_time()
    pairs = inner_products(fitted, fitted).size
    seconds = (time.process_time() - start) / pairs
    print(f"\nOne inner product of the mixture's specifications, in a batch: {1e6 * seconds:.0f} µs")


if __name__ == "__main__":
    with single_threaded():
        main()

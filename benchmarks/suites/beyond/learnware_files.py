"""Passes specifications to and from the learnware package, and checks that both sides agree.

    pip install torch qpsolvers clarabel pyyaml
    pip install --no-deps learnware==0.4.0.post1 fast_pytorch_kmeans==0.2.0.1
    python benchmarks/learnware_files.py

Exits 1 if a distance between two specifications differs between the packages.
"""

import importlib
import importlib.util
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from wareyard import Specification, read_specification, write_specification
from wareyard.base import stream
from wareyard.methods.rkme.rkhs import empirical, mmd_squared


def their_class() -> Any:
    """Skips the packages' own imports, which need several language-model libraries."""
    for package in ("learnware", "learnware.specification", "learnware.specification.regular"):
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    return importlib.import_module("learnware.specification.regular.table.rkme").RKMETableSpecification


def mixture(seed: int) -> np.ndarray:
    rng = stream(seed, "mixture")
    X = rng.normal(size=(2000, 20)) + 2 * rng.normal(size=(8, 20))[rng.integers(8, size=2000)]
    return (X - X.mean(axis=0)) / X.std(axis=0)


def main(file: Path) -> int:
    theirs = their_class()

    def exported(specification: Specification) -> Any:
        write_specification(specification, file)
        loaded = theirs()
        loaded.load(str(file))
        return loaded

    one, other = (Specification.fit(mixture(seed)) for seed in (0, 1))
    here, there = mmd_squared(one, other), exported(one).dist(exported(other))
    print(f"MMD² between two of our specifications: {here:.6f} here, {there:.6f} there")

    X = mixture(0)
    rows = empirical(X, 0.1)
    for nonnegative in (True, False):
        fitted = theirs()
        fitted.generate_stat_spec_from_data(X, nonnegative_beta=nonnegative)
        fitted.save(str(file))
        beta, imported = fitted.get_beta(), read_specification(file)
        print(
            f"Theirs, with weights from {beta.min():.4f} that sum to {beta.sum():.2f}: MMD² to the rows "
            f"{fitted.dist(exported(rows)):.4f}, and {mmd_squared(imported, rows):.4f} once read"
        )
    return int(not np.isclose(here, there, rtol=1e-4))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch, "stat_spec.json")))

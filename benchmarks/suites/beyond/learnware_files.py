"""Passes specifications to and from the learnware package, and has both sides measure their distances."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.figures.cases import Case, Setup, Suite
from wareyard import Specification, read_specification, write_specification
from wareyard.base import Floats, stream
from wareyard.methods.rkme.rkhs import empirical, mmd_squared

CASE = "learnware-files"
GAMMA = 0.1  # the package's default


def mixture(seed: int) -> Floats:
    rng = stream(seed, "mixture")
    X = rng.normal(size=(2000, 20)) + 2 * rng.normal(size=(8, 20))[rng.integers(8, size=2000)]
    return (X - X.mean(axis=0)) / X.std(axis=0)


def measure(setup: Setup) -> dict[str, dict[str, float]]:
    """MMD² between two of ours, and from theirs to its rows, with valid weights and with free ones."""
    from benchmarks.suites.speed import peers

    folder, X = setup.scratch, mixture(0)
    one, other, rows = Specification.fit(X), Specification.fit(mixture(1)), empirical(X, GAMMA)
    for name, specification in {"one": one, "other": other, "rows": rows}.items():
        write_specification(specification, folder / f"{name}.json")
    np.save(folder / "rows.npy", X)
    found = peers.measure(setup.python("learnware"), Path(__file__).with_name("sides") / "files.py", folder)
    found["ours"]["here"] = mmd_squared(one, other)
    for name in ("valid", "free"):
        found[name]["here"] = mmd_squared(read_specification(folder / f"{name}.json"), rows)
    return found


def sentences(values: Mapping[str, Any]) -> str:
    ours, valid, free = (values[CASE][name] for name in ("ours", "valid", "free"))
    return (
        f"between two of ours is {ours['here']:.6f} here and {ours['there']:.6f} there. From one of theirs "
        f"to its rows, it is {valid['here']:.4f} here and {valid['there']:.4f} there. Weights that sum to "
        f"{free['sum']:.2f} must be corrected on reading, which takes it from {free['there']:.4f} to "
        f"{free['here']:.4f}."
    )


SUITE = Suite([Case(CASE, measure, (), 20, ("learnware",))], {"learnware-files": sentences})

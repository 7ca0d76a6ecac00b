"""Fits one side's specifications. It runs in that side's environment: RESULT SIDE TABLES GAMMA OPTIONS.

OPTIONS is a JSON list, with the fit's options for each array in the file TABLES.
"""

import importlib
import importlib.util
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

Fitted = tuple[np.ndarray, np.ndarray]  # points and weights


def ours() -> Callable[..., Fitted]:
    from wareyard import Specification

    def fit(X: np.ndarray, gamma: float) -> Fitted:
        fitted = Specification.fit(X, gamma=gamma)
        return fitted.points, fitted.weights

    return fit


def theirs() -> Callable[..., Fitted]:
    # This skips the packages' own imports, which need several language-model libraries.
    for package in ("learnware", "learnware.specification", "learnware.specification.regular"):
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    module = importlib.import_module("learnware.specification.regular.table.rkme")
    module.torch.set_num_threads(1)

    def fit(X: np.ndarray, gamma: float, size: int = 100) -> Fitted:
        fitted = module.RKMETableSpecification(gamma=gamma)
        fitted.generate_stat_spec_from_data(X, K=size)
        return fitted.get_z(), fitted.get_beta()

    return fit


def main(result: str, side: str, saved: str, gamma: str, options: str) -> None:
    fit, tables, fits = {"wareyard": ours, "learnware": theirs}[side](), list(np.load(saved).values()), []
    fit(tables[0], float(gamma))  # The first call pays for lazy imports.
    for X, own in zip(tables, json.loads(options), strict=True):
        start = time.process_time()
        points, weights = fit(X, float(gamma), **own)
        seconds = time.process_time() - start
        fits.append({"seconds": seconds, "points": points.tolist(), "weights": weights.tolist()})
    Path(result).write_text(json.dumps(fits))


if __name__ == "__main__":
    main(*sys.argv[1:])

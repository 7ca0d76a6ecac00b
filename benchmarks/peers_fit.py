"""Fits one side's specifications. peers.py runs it in that side's environment: RESULT SIDE TABLES GAMMA."""

import importlib
import importlib.util
import json
import sys
import time
from pathlib import Path

import numpy as np


def ours():
    from wareyard import Specification

    def fit(X, gamma):
        fitted = Specification.fit(X, gamma=gamma)
        return fitted.points, fitted.weights

    return fit


def theirs():
    # This skips the packages' own imports, which need several language-model libraries.
    for package in ("learnware", "learnware.specification", "learnware.specification.regular"):
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    module = importlib.import_module("learnware.specification.regular.table.rkme")
    module.torch.set_num_threads(1)

    def fit(X, gamma):
        fitted = module.RKMETableSpecification(gamma=gamma)
        fitted.generate_stat_spec_from_data(X)
        return fitted.get_z(), fitted.get_beta()

    return fit


def main(result, side, tables, gamma):
    fit, tables, fits = {"wareyard": ours, "learnware": theirs}[side](), np.load(tables), []
    fit(tables[0].copy(), float(gamma))  # The first call pays for lazy imports.
    for X in tables:
        start = time.process_time()
        points, weights = fit(X, float(gamma))
        seconds = time.process_time() - start
        fits.append({"seconds": seconds, "points": points.tolist(), "weights": weights.tolist()})
    Path(result).write_text(json.dumps(fits))


if __name__ == "__main__":
    main(*sys.argv[1:])

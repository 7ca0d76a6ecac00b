"""Fits one side's specifications. peers.py runs it in that side's environment: RESULT SIDE TABLES JOBS.

JOBS is a JSON file that lists, for each fit, the name of an array in TABLES, γ, and the fit's options.
"""

import importlib
import importlib.util
import json
import sys
import time
from pathlib import Path

import numpy as np


def ours():
    from wareyard import Specification

    def fit(X, gamma, **options):
        fitted = Specification.fit(X, gamma=gamma, **options)
        return fitted.points, fitted.weights

    return fit


def theirs():
    # This skips the packages' own imports, which need several language-model libraries.
    for package in ("learnware", "learnware.specification", "learnware.specification.regular"):
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    module = importlib.import_module("learnware.specification.regular.table.rkme")
    module.torch.set_num_threads(1)

    def fit(X, gamma, size=100):
        fitted = module.RKMETableSpecification(gamma=gamma)
        fitted.generate_stat_spec_from_data(X, K=size)
        return fitted.get_z(), fitted.get_beta()

    return fit


def main(result, side, tables, jobs):
    fit, tables, fits = {"wareyard": ours, "learnware": theirs}[side](), np.load(tables), []
    jobs = json.loads(Path(jobs).read_bytes())
    fit(tables[jobs[0][0]], jobs[0][1])  # The first call pays for lazy imports.
    for name, gamma, options in jobs:
        X = tables[name]
        start = time.process_time()
        points, weights = fit(X, gamma, **options)
        seconds = time.process_time() - start
        fits.append({"seconds": seconds, "points": points.tolist(), "weights": weights.tolist()})
    Path(result).write_text(json.dumps(fits))


if __name__ == "__main__":
    main(*sys.argv[1:])

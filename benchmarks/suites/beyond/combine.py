"""How near `wareyard.combine` comes to pooled training.

The classes are dealt at random to three parties, and a third of the rows are kept for the test. The cars are
330 listings of each of nine makes, without the name of the model, and the task is to tell the make.
"""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import wareyard
from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import percent, table

SEEDS = range(5)
Task = tuple[pd.DataFrame, np.ndarray, Any]  # the rows, their labels, and the step before each learner


def digits(data: Path | None, seed: int) -> Task:
    from sklearn.datasets import load_digits
    from sklearn.preprocessing import MaxAbsScaler

    X, y = load_digits(return_X_y=True, as_frame=True)
    return X, y.to_numpy(), MaxAbsScaler()


def cars(data: Path, seed: int) -> Task:
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    makes = [pd.read_csv(path).sample(330, random_state=seed) for path in sorted(data.glob("uk_cars/*.gz"))]
    X = pd.concat(makes, ignore_index=True).drop(columns="model")
    y = X.pop("make").to_numpy()
    words = OneHotEncoder(handle_unknown="ignore"), ["transmission", "fuelType"]
    return X, y, make_column_transformer(words, remainder=StandardScaler())


TASKS = {"digits": digits, "cars": cars}


def measure(setup: Setup, name: str, seed: int) -> dict[str, dict[str, float]]:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    forest = RandomForestClassifier(30, random_state=seed)
    network = MLPClassifier(32, learning_rate_init=0.01, max_iter=60, random_state=seed)
    learners = {"mixed": [LogisticRegression(max_iter=200), forest, network], "forests": [forest] * 3}
    task = TASKS[name](setup.data, seed)
    with warnings.catch_warnings(action="ignore"):
        return {label: accuracies(task, kinds, seed) for label, kinds in learners.items()}


def accuracies(task: Task, kinds: Sequence[Any], seed: int) -> dict[str, float]:
    from sklearn.base import clone
    from sklearn.pipeline import Pipeline, make_pipeline

    (X, y, preparation), rng = task, np.random.default_rng(seed)
    test = rng.random(len(y)) < 1 / 3
    owns = [~test & np.isin(y, group) for group in np.array_split(rng.permutation(np.unique(y)), 3)]

    def fitted(kind: Any, own: np.ndarray) -> Pipeline:
        return clone(make_pipeline(preparation, kind)).fit(X[own], y[own])

    models = list(map(fitted, kinds, owns))
    best = np.hstack([each.predict_proba(X[test]) for each in models]).argmax(axis=1)
    joint = wareyard.combine(models, [X[o] for o in owns], [y[o] for o in owns], seed=seed, progress=False)
    return {
        "uncalibrated": np.mean(np.concatenate([each.classes_ for each in models])[best] == y[test]),
        "combined": joint.score(X[test], y[test]),
        "pooled": max(fitted(kind, ~test).score(X[test], y[test]) for kind in dict.fromkeys(kinds)),
    }


def accuracy_table(values: Mapping[str, Any]) -> str:
    rows = []
    for name in TASKS:
        for learners in ("mixed", "forests"):
            runs = [values[f"combine/{name}/{seed}"][learners] for seed in SEEDS]
            cells = (percent([run[key] for run in runs]) for key in ("uncalibrated", "combined", "pooled"))
            rows.append([f"{name.title()}, {learners}", *cells])
    return table(["Accuracy, %", "Uncalibrated", "`combine`", "Pooled"], rows)


SUITE = Suite(
    [
        Case(f"combine/{name}/{seed}", measure, (name, seed), 16, needs)
        for name, needs in (("digits", ()), ("cars", ("data",)))
        for seed in SEEDS
    ],
    {"combine": accuracy_table},
)

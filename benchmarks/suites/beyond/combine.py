"""How near `wareyard.combine` comes to pooled training: python benchmarks/combine.py DATA RESULTS.jsonl

The classes are dealt at random to three parties, and a third of the rows are kept for the test. The cars are
330 listings of each of nine makes, without the name of the model, and the task is to tell the make.
Results are appended as they come, and a second start carries on.
"""

import argparse
import json
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

import wareyard


def digits(data, seed):
    X, y = load_digits(return_X_y=True, as_frame=True)
    return X, y.to_numpy(), MaxAbsScaler()


def cars(data, seed):
    makes = [pd.read_csv(path).sample(330, random_state=seed) for path in sorted(data.glob("uk_cars/*.gz"))]
    X = pd.concat(makes, ignore_index=True).drop(columns="model")
    y = X.pop("make").to_numpy()
    words = OneHotEncoder(handle_unknown="ignore"), ["transmission", "fuelType"]
    return X, y, make_column_transformer(words, remainder=StandardScaler())


def learners(mixed, seed):
    forest = RandomForestClassifier(30, random_state=seed)
    network = MLPClassifier(32, learning_rate_init=0.01, max_iter=60, random_state=seed)
    return [LogisticRegression(max_iter=200), forest, network] if mixed else [forest] * 3


def measure(X, y, preparation, kinds, seed):
    rng = np.random.default_rng(seed)
    test = rng.random(len(y)) < 1 / 3
    owns = [~test & np.isin(y, group) for group in np.array_split(rng.permutation(np.unique(y)), 3)]

    def fitted(kind, own):
        return clone(make_pipeline(preparation, kind)).fit(X[own], y[own])

    models = list(map(fitted, kinds, owns))
    best = np.hstack([each.predict_proba(X[test]) for each in models]).argmax(axis=1)
    joint = wareyard.combine(models, [X[o] for o in owns], [y[o] for o in owns], seed=seed, progress=False)
    return {
        "uncalibrated": np.mean(np.concatenate([each.classes_ for each in models])[best] == y[test]),
        "combined": joint.score(X[test], y[test]),
        "pooled": max(fitted(kind, ~test).score(X[test], y[test]) for kind in dict.fromkeys(kinds)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.results.touch()
    done = [json.loads(line) for line in given.results.read_text().splitlines()]
    for seed, table, mixed in product(range(given.seeds), (digits, cars), (True, False)):
        case = {"table": table.__name__, "learners": "mixed" if mixed else "forests", "seed": seed}
        if not any(case.items() <= each.items() for each in done):
            done.append(case | measure(*table(given.data, seed), learners(mixed, seed), seed))
            with given.results.open("a") as file:
                print(json.dumps(done[-1]), file=file)
    groups = pd.DataFrame(done).drop(columns="seed").groupby(["table", "learners"])
    print((100 * groups.agg(["mean", "std"])).round(1).to_string())


if __name__ == "__main__":
    main()

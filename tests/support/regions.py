"""Regions that follow one curved rule, each on its own stretch, so that no single one knows it all."""

import numpy as np
from sklearn.linear_model import LinearRegression

from wareyard import Market, Specification

STRANGERS = {
    "data.users.unseen": 0.25,
    "specification.gamma": 0.3,
    "developers.learners": [{"kind": "linear", "penalty": 10}],
}


def rule(X):
    return np.abs(X[:, 0]) + X[:, 1] + 2 * X[:, 2] - X[:, 3]


def region(number, rows=120, noise=0.3):
    """Two columns hardly vary within a region, so its own models cannot learn what they do."""
    rng = np.random.default_rng(number)
    X = rng.normal(0, 1.5, 4) + rng.normal(size=(rows, 4)) * [0.5, 0.5, 0.03, 0.03]
    return X, rule(X) + rng.normal(0, noise, rows)


def table(count=24):
    X, y = (np.concatenate(each) for each in zip(*map(region, range(count)), strict=True))
    return {"X": X, "y": y, "site": np.repeat([f"r{each:02}" for each in range(count)], len(y) // count)}


def learnware(number):
    X, y = region(number)
    model = LinearRegression().fit(X[:, :2], y)
    model.coef_, model.n_features_in_ = np.append(model.coef_, [0, 0]), 4
    return model, Specification.fit(X, size=8)


def market(count=20):
    made = Market()
    for number in range(count):
        (model, specification), (X, y) = learnware(number), region(number, rows=400)
        made.submit(model, specification, f"r{number}", loss=np.sqrt(((model.predict(X) - y) ** 2).mean()))
    return made

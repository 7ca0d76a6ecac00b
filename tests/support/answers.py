"""Asks a model through a market, as its user would."""

import numpy as np

from wareyard import Market, Specification


def answers(model, rows, asked, classes=None):
    """What a market that holds only this model predicts for `asked`."""
    market = Market(classes)
    market.submit(model, Specification.fit(rows))
    return market.search(rows).predict(asked)


def table(places=0, dtype=np.float64, count=200):
    """Rows to fit on, new rows, and a target. The last column is one of five codes, of which two are rare."""
    rng = np.random.default_rng(places)
    rows = rng.integers(-20, 40 + 90 * places, (count + 400, 4)) / 10**places
    rows[:, 3] = rng.choice([0.1, 0.3, 0.7, 2, 5], len(rows), p=[0.4, 0.3, 0.2, 0.05, 0.05])
    X, new = rows[:count].astype(dtype), rows[count:].astype(dtype)
    return X, new, np.sin(rows[:count, 0]) + rows[:count, 1] / 7 + rows[:count, 3] + 5


def classes_from(target, labels):
    """Equally many rows for each label."""
    cuts = np.quantile(target, np.arange(1, len(labels)) / len(labels))
    return np.array(labels)[np.digitize(target, cuts)]

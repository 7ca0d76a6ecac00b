"""How many of a market's answers are the model's own: python benchmarks/frames.py DATA RESULTS.jsonl

Each table is sorted by one column and cut into a part for each kind of model, so that later developers bring
new categories. All go into one market, which is saved and reopened. Each model is then asked through it about
its part's new rows and as many from anywhere, with a tenth of the cells emptied and a tenth of the
words unseen. Results are appended as they come, and a second start carries on.
"""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from wareyard import Market

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.frames import KINDS, agreement, fit, spoilt

ROWS, NEW = 1500, 500
# The files, their separator, the target, the column to sort by, and the columns to leave out.
TABLES = {
    "bank": ("bank/bank-full.csv.gz", ";", "y", "job", []),
    "mushroom": ("mushroom/secondary_data_generated.csv.gz", ";", "season", "cap-color", []),
    "cars": ("uk_cars/*.csv.gz", ",", "price", "model", []),
    "beijing": ("beijing_air/*.csv.gz", ",", "PM2.5", "station", ["No"]),
}
SPARSE = {
    "sparse, SGD": lambda: SGDClassifier(loss="log_loss", random_state=0),
    "sparse, TF-IDF and SVM": lambda: make_pipeline(TfidfTransformer(), LinearSVC()),
    "sparse, naive Bayes": lambda: MultinomialNB(alpha=0.01),
    "sparse, LightGBM": lambda: LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
}


def through_a_file(submissions):
    with tempfile.TemporaryDirectory() as folder, Market() as market:
        market.save(Path(folder) / "market")
        for kind, model, rows, classes in submissions:
            market.submit(model, rows, kind, classes=classes, task=kind)
        with Market.open(Path(folder) / "market") as reopened:
            return reopened


def measure_table(data, name, seed):
    pattern, separator, target, key, dropped = TABLES[name]
    files = (pd.read_csv(file, sep=separator, low_memory=False) for file in sorted(data.glob(pattern)))
    table = pd.concat([each.rename(columns={"tax(£)": "tax"}) for each in files]).drop(columns=dropped)
    table = table.dropna(subset=target).sample(frac=1, random_state=seed).sort_values(key, kind="stable")
    rng, y = np.random.default_rng(seed), table.pop(target)
    classifying = not pd.api.types.is_numeric_dtype(y)
    parts, submissions, owns = np.array_split(np.arange(len(table)), len(KINDS)), [], []
    parts = [rng.permutation(parts[place]) for place in rng.permutation(len(parts))]
    for kind, part in zip(KINDS, parts, strict=True):
        X, labels = table.iloc[part[:ROWS]].dropna(axis=1, how="all"), y.iloc[part[:ROWS]].to_numpy()
        classes, numbers = np.unique(labels, return_inverse=True)
        model, rows, own = fit(kind, X, numbers if classifying else labels, classifying, seed=seed)
        submissions.append((kind, model, rows, classes if classifying else None))
        owns.append(own)
    market = through_a_file(submissions)
    for (kind, _, rows, classes), own, part in zip(submissions, owns, parts, strict=True):
        new = table.iloc[part[ROWS : ROWS + NEW]]
        asked = spoilt(pd.concat([new, table.sample(NEW, random_state=seed)], ignore_index=True), rng)
        expected = own(asked[rows.columns])
        expected = classes[expected.astype(int)] if classifying else expected
        answers = market.search(asked, for_task=kind).predict(asked)
        yield kind, agreement(answers, expected, classifying), market.search(new).names[0] == kind


def measure_text(data, seed):
    """Each developer has five of the newsgroups, as the 2²⁰ columns of a `HashingVectorizer`."""
    table, rng = pd.read_csv(data / "newsgroups/newsgroups.csv.gz").fillna(""), np.random.default_rng(seed)
    hashed, submissions, asked = HashingVectorizer(alternate_sign=False), [], []
    for (kind, make), groups in zip(
        SPARSE.items(), rng.permutation(table.group.unique()).reshape(-1, 5), strict=True
    ):
        own = table[table.group.isin(groups)].sample(ROWS + NEW, random_state=seed)
        X = hashed.transform(own.text)
        submissions.append((kind, make().fit(X[:ROWS], own.group[:ROWS]), X[:ROWS], None))
        asked.append(X[ROWS:])
    market = through_a_file(submissions)
    for (kind, model, *_), X in zip(submissions, asked, strict=True):
        answers = market.search(for_task=kind).predict(X)
        yield kind, agreement(answers, model.predict(X), True), market.search(X).names[0] == kind


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.results.touch()
    done = [json.loads(line) for line in given.results.read_text().splitlines()]
    for seed in given.seeds:
        for name in (*TABLES, "newsgroups"):
            if not any((each["table"], each["seed"]) == (name, seed) for each in done):
                found = (
                    measure_table(given.data, name, seed)
                    if name in TABLES
                    else measure_text(given.data, seed)
                )
                keys = "kind", "own", "found"
                done += [{"table": name, "seed": seed} | dict(zip(keys, each, strict=True)) for each in found]
                given.results.write_text("".join(json.dumps(each) + "\n" for each in done))
                print(name, seed, file=sys.stderr)
    results = pd.DataFrame(done).loc[lambda each: each.seed.isin(given.seeds)]
    print((100 * results.groupby("kind", sort=False).own.agg(["mean", "min"])).round(3))
    print("\nUsers whose first learnware is that of their own part:")
    print(results.groupby("table", sort=False).found.agg(["sum", "count"]))


if __name__ == "__main__":
    main()

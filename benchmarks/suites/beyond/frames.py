"""How many of a market's answers are the model's own, for models that take data frames or sparse matrices.

Each table is sorted by one column and cut into a part for each kind of model, so that later developers bring
new categories. All go into one market, which is saved and reopened. Each model is then asked through it about
its part's new rows and as many from anywhere, with a tenth of the cells emptied and a tenth of the
words unseen.
"""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.origin import ROOT
from benchmarks.suites.beyond.text import read_posts
from wareyard import Market

SEEDS = range(5)
ROWS, NEW = 1500, 500
# The files, their separator, the target, the column to sort by, and the columns to leave out.
TABLES = {
    "bank": ("bank/bank-full.csv.gz", ";", "y", "job", []),
    "mushroom": ("mushroom/secondary_data_generated.csv.gz", ";", "season", "cap-color", []),
    "cars": ("uk_cars/*.csv.gz", ",", "price", "model", []),
    "beijing": ("beijing_air/*.csv.gz", ",", "PM2.5", "station", ["No"]),
}
# A kind of model, its answers, the share that are its own, and whether its part's user finds it first.
Asked = tuple[str, int, float, bool]


def measure(setup: Setup, name: str, seed: int) -> dict[str, int]:
    sys.path.insert(0, str(ROOT / "tests"))  # The kinds of model are those that the tests use.
    with warnings.catch_warnings(action="ignore"):
        kinds = list(of_table(setup, name, seed) if name in TABLES else of_text(setup, seed))
    return {
        "models": len(kinds),
        "answers": sum(answers for _, answers, _, _ in kinds),
        "own": sum(round(answers * share) for _, answers, share, _ in kinds),
        "found": sum(found for *_, found in kinds),
    }


def through_a_file(submissions: Sequence[tuple[str, Any, Any, Any]], folder: Path) -> Market:
    with Market() as market:
        market.save(folder / "market")
        for kind, model, rows, classes in submissions:
            market.submit(model, rows, kind, classes=classes, task=kind)
        with Market.open(folder / "market") as reopened:
            return reopened


def of_table(setup: Setup, name: str, seed: int) -> Iterator[Asked]:
    from support.frames import KINDS, agreement, fit, spoilt

    pattern, separator, target, key, dropped = TABLES[name]
    files = (pd.read_csv(file, sep=separator, low_memory=False) for file in sorted(setup.data.glob(pattern)))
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
    market = through_a_file(submissions, setup.scratch)
    for (kind, _, rows, classes), own, part in zip(submissions, owns, parts, strict=True):
        new = table.iloc[part[ROWS : ROWS + NEW]]
        asked = spoilt(pd.concat([new, table.sample(NEW, random_state=seed)], ignore_index=True), rng)
        expected = own(asked[rows.columns])
        expected = classes[expected.astype(int)] if classifying else expected
        answers = market.search(asked, for_task=kind).predict(asked)
        yield kind, len(asked), agreement(answers, expected, classifying), market.search(new).names[0] == kind


def of_text(setup: Setup, seed: int) -> Iterator[Asked]:
    """Each developer has five of the newsgroups, as the 2²⁰ columns of a `HashingVectorizer`."""
    from lightgbm import LGBMClassifier
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
    from sklearn.linear_model import SGDClassifier
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    kinds = {
        "sparse, SGD": SGDClassifier(loss="log_loss", random_state=0),
        "sparse, TF-IDF and SVM": make_pipeline(TfidfTransformer(), LinearSVC()),
        "sparse, naive Bayes": MultinomialNB(alpha=0.01),
        "sparse, LightGBM": LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
    }
    table, rng = read_posts(setup.data), np.random.default_rng(seed)
    hashed, submissions, asked = HashingVectorizer(alternate_sign=False), [], []
    for (kind, model), groups in zip(
        kinds.items(), rng.permutation(table.group.unique()).reshape(-1, 5), strict=True
    ):
        own = table[table.group.isin(groups)].sample(ROWS + NEW, random_state=seed)
        X = hashed.transform(own.text)
        submissions.append((kind, model.fit(X[:ROWS], own.group[:ROWS]), X[:ROWS], None))
        asked.append(X[ROWS:])
    market = through_a_file(submissions, setup.scratch)
    for (kind, model, *_), X in zip(submissions, asked, strict=True):
        answers = market.search(for_task=kind).predict(X)
        yield kind, NEW, float(np.mean(answers == model.predict(X))), market.search(X).names[0] == kind


def sentence(values: Mapping[str, Any]) -> str:
    models, answers, own, found = (
        sum(values[case.name][key] for case in _CASES) for key in ("models", "answers", "own", "found")
    )
    return (
        f"{own:,} of {answers:,} answers are the model's own, and {found} of {models} users get their own "
        "part's model first."
    )


_SECONDS = {"bank": 35, "mushroom": 35, "cars": 35, "beijing": 35, "newsgroups": 28}
_CASES = [
    Case(f"frames/{name}/{seed}", measure, (name, seed), seconds, ("data",))
    for name, seconds in _SECONDS.items()
    for seed in SEEDS
]
SUITE = Suite(_CASES, {"frames": sentence})

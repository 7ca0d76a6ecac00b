"""Two-class tasks in newsgroups: the market on hashed words, beside TF-IDF and logistic regression."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import between, percent, table
from benchmarks.suites.direct import play_directly
from benchmarks.suites.lanes import study_of
from wareyard.base import stream
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.data.io.locate import locate
from wareyard.scenarios.data.rows import Rows, joined

CASES = [f"two-classes/{seed}" for seed in range(5)]
PAIRS = {
    "Hockey, space": ("rec.sport.hockey", "sci.space"),
    "Cars, motorcycles": ("rec.autos", "rec.motorcycles"),
    "PC, Mac": ("comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware"),
}
PARTIES = 5
METHODS = {"market": "Market", "plain": "TF-IDF", "tuned": "Tuned", "pooled": "Tuned, pooled"}


def read_posts(data: Path) -> pd.DataFrame:
    return pd.read_csv(locate("newsgroups.csv", [data])[0], keep_default_na=False)


def measure(setup: Setup, seed: int) -> dict[str, dict[str, float]]:
    posts = read_posts(setup.data)
    with single_threaded():
        return {name: two_classes(posts, pair, seed) for name, pair in PAIRS.items()}


def two_classes(posts: pd.DataFrame, pair: tuple[str, str], seed: int) -> dict[str, float]:
    """The pair's posts are dealt at random to five parties. All else is the product's default."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import Pipeline, make_pipeline

    posts = posts.loc[posts.group.isin(pair), ["text", "group"]].reset_index(drop=True)
    posts["party"] = stream(seed, "parties").permutation(len(posts)) % PARTIES
    scenario = {"kind": "market", "data": {"target": "group", "party": "party", "drop": "party"}}
    plan = make_plan(scenario, data=posts, seed=seed)
    dataset, texts = plan.load_data(), posts.text.to_numpy(object)

    def fitted(rows: Rows, tuned: bool) -> Pipeline:
        words = TfidfVectorizer(sublinear_tf=True, stop_words="english") if tuned else TfidfVectorizer()
        return make_pipeline(words, LogisticRegression(C=30 if tuned else 1)).fit(texts[rows.ids], rows.y)

    def error(model: Pipeline, rows: Rows) -> float:
        return float(np.mean(model.predict(texts[rows.ids]) != rows.y))

    pooled = fitted(joined([part.train for part in dataset.parts]), tuned=True)
    return {
        "market": play_directly(study_of(plan, dataset, []), seed).summary["loss"]["default"],
        "plain": fmean(error(fitted(part.train, tuned=False), part.test) for part in dataset.parts),
        "tuned": fmean(error(fitted(part.train, tuned=True), part.test) for part in dataset.parts),
        "pooled": fmean(error(pooled, part.test) for part in dataset.parts),
    }


def _seeds(values: Mapping[str, Any], pair: str, method: str) -> list[float]:
    return [values[name][pair][method] for name in CASES]


def errors_table(values: Mapping[str, Any]) -> str:
    rows = ([pair, *(percent(_seeds(values, pair, method)) for method in METHODS)] for pair in PAIRS)
    return table(["Error, %", *METHODS.values()], rows)


def behind(values: Mapping[str, Any]) -> str:
    gaps = [fmean(_seeds(values, pair, "market")) - fmean(_seeds(values, pair, "tuned")) for pair in PAIRS]
    lost = [100 * gap for gap in gaps if gap > 0]
    return f"{len(lost)} of {len(gaps)} pairs" + (f", by {between(lost)} points" if lost else "")


SUITE = Suite(
    [Case(name, measure, (seed,), 16, ("data",)) for seed, name in enumerate(CASES)],
    {"two-classes": errors_table, "two-classes-behind": behind},
)
